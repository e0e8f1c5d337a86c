"""Reads a destination's secrets. Each function raises ValueError, which never quotes one."""

import base64
import re
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from bitexact_protocol.keys import KEY_BYTES
from bitexact_protocol.limits import MIB

_TOKEN = re.compile(r"[!-~]{1,1024}")
_CLEARLY_A_PATH = re.compile(r"[~.]?/[^=+]*|[\w/-]+\.\w{1,8}")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MIB + 1)
        if len(content) > MIB:
            raise ValueError(f"it is larger than {MIB} bytes")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise ValueError(f"cannot read it: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8; save it as that") from None


def read_token(folder: Path, name: str) -> bytes:
    text = _read(folder, name)
    if not _TOKEN.fullmatch(text):
        raise ValueError(f"{name} must hold the token alone, on one line")
    return text.encode()


def read_hmac_key(folder: Path, name: str) -> bytes:
    key = _decoded(_read(folder, name).removeprefix("whsec_"))
    if not 24 <= len(key) <= 64:
        raise ValueError(f"{name} must hold whsec_ and the base64 of 24 to 64 random bytes")
    return key


def read_signing_key(folder: Path, name: str) -> Ed25519PrivateKey:
    """Also takes the 64-byte form, in which the public key follows the seed."""
    text = _read(folder, name)
    material = _decoded(text.removeprefix("whsk_"))
    if text.startswith("whsk_") and len(material) >= KEY_BYTES:
        key = Ed25519PrivateKey.from_private_bytes(material[:KEY_BYTES])
        if material[KEY_BYTES:] in (b"", key.public_key().public_bytes_raw()):
            return key
    raise ValueError(f"{name} must hold whsk_ and the base64 of 32 random bytes")


def _read(folder: Path, name: str) -> str:
    try:
        return read_text(folder / Path(name).expanduser()).strip()
    except (ValueError, RuntimeError) as error:
        # What is not a file may be the secret itself, typed in the wrong place.
        shown = (
            name if _CLEARLY_A_PATH.fullmatch(name) else f"the file named, looked for in {folder}"
        )
        raise ValueError(f"{shown}: {error}") from None


def _decoded(text: str) -> bytes:
    text = "".join(text.split()).rstrip("=")  # `base64` and `openssl` wrap their lines.
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        return b""
