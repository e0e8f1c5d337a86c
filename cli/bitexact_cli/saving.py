"""Saves what a command exports."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from bitexact_cli.errors import CommandError


@contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """The file appears whole or not at all, and only its owner can read it.

    Enter this before asking for an export, so that one which cannot be saved is not on the record.
    """
    if str(path) == "-" or (path.exists() and not path.is_file()):
        raise CommandError(f"{path} is not a regular file; give the name of a file to write")
    try:
        with (
            tempfile.TemporaryDirectory(dir=path.parent, prefix=".bitexact-") as folder,
            tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft,
        ):
            yield draft
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(path)
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None
