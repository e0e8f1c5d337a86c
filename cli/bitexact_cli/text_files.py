"""Text files that users hand to a command."""

import json
import sys
from contextlib import nullcontext

from bitexact_cli.errors import CommandError

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_text(name: str, most_bytes: int, errors: str = "strict") -> str:
    """A file, or standard input for `-`, in UTF-8, UTF-16 or UTF-32."""
    try:
        with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as file:
            data = file.read(most_bytes + 1)
        if len(data) > most_bytes:
            raise CommandError(f"{name} is larger than {most_bytes:,} bytes")
        if data.startswith(_WORKBOOKS):
            raise CommandError(f"{name} is a workbook or an archive; save it as text or CSV")
        return data.decode(json.detect_encoding(data), errors)
    except OSError as error:
        raise CommandError(f"cannot read {name}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise CommandError(f"{name} is neither UTF-8 nor UTF-16; save it as UTF-8") from None
