"""Salted commitments, which let content be erased while its proof stays."""

import hmac
from hashlib import sha256

SALT_BYTES = 16
HASH_ONLY = "hash-only"
SCRUBBED = "scrubbed"

_FIELD_PREFIX = b"bitexact/v1/field\x00"

# A field's name, its salt, and its value: the JSON text, byte for byte. A named tuple would cost
# several times as much to make, and there are two or more for each event.
Opening = tuple[str, bytes, bytes]


def commit_to(value: bytes, salt: bytes) -> str:
    """Bind an entry to a value. Once the salt is erased, even a short value cannot be guessed."""
    return sha256(_FIELD_PREFIX + salt + value).hexdigest()


def hash_only_salt(capture_key: bytes, source: str, seq: int, name: str) -> bytes:
    """The salt of a field that is never stored: only the capture key's holder can find it again."""
    return hmac.digest(capture_key, f"{source}:{seq}:{name}".encode(), "sha256")[:SALT_BYTES]
