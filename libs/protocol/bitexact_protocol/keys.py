"""Named Ed25519 keys, in the text forms of C2SP signed notes."""

import re
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Protocol

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from bitexact_protocol.encoding import from_base64, to_base64
from bitexact_protocol.errors import FormatError

KEY_BYTES = 32
KEY_ID_BYTES = 4

_ED25519 = b"\x01"
_PRIVATE_PREFIX = "PRIVATE+KEY+"
_NAME = re.compile(r"[^\s+\x00-\x1f\ud800-\udfff]+")


def is_key_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


@dataclass(frozen=True)
class PublicKey:
    name: str
    raw: bytes

    def __post_init__(self) -> None:
        if not is_key_name(self.name):
            raise FormatError("a key's name must not be empty, or hold a space or a '+'")

    @classmethod
    def parse(cls, vkey: str) -> "PublicKey":
        if vkey.startswith(_PRIVATE_PREFIX):
            raise FormatError("this is a private key; give its public half (the vkey) instead")
        name, key_id, raw = _split(vkey)
        key = cls(name, raw)
        _check_id(key, key_id)
        return key

    @cached_property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + _ED25519 + self.raw).digest()[:KEY_ID_BYTES]

    @property
    def vkey(self) -> str:
        return _text(self, self.raw)

    def verifies(self, signature: bytes, message: bytes) -> bool:
        try:
            Ed25519PublicKey.from_public_bytes(self.raw).verify(signature, message)
        except InvalidSignature:
            return False
        return True


class Signer(Protocol):
    """Whatever holds a private key."""

    @property
    def public(self) -> PublicKey: ...

    def sign(self, message: bytes) -> bytes: ...


class PrivateKey:
    def __init__(self, name: str, seed: bytes) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(seed)
        self.public = PublicKey(name, self._key.public_key().public_bytes_raw())

    @classmethod
    def parse(cls, text: str) -> "PrivateKey":
        if not text.startswith(_PRIVATE_PREFIX):
            raise FormatError(f"a private key starts with {_PRIVATE_PREFIX}")
        name, key_id, seed = _split(text.removeprefix(_PRIVATE_PREFIX))
        key = cls(name, seed)
        _check_id(key.public, key_id)
        return key

    def secret_text(self) -> str:
        """The form that Go's sumdb/note reads, so that other tools can use the key."""
        return _PRIVATE_PREFIX + _text(self.public, self._key.private_bytes_raw())

    def sign(self, message: bytes) -> bytes:
        return self._key.sign(message)


def _text(key: PublicKey, material: bytes) -> str:
    return f"{key.name}+{key.id.hex()}+{to_base64(_ED25519 + material)}"


def _split(text: str) -> tuple[str, str, bytes]:
    parts = text.split("+", 2)  # The base64 may hold more.
    if len(parts) != 3:
        raise FormatError("a key has the form NAME+ID+BASE64")
    material = from_base64(parts[2], "the key")
    if material[:1] != _ED25519 or len(material) != 1 + KEY_BYTES:
        raise FormatError("the key is not an Ed25519 key")
    return parts[0], parts[1], material[1:]


def _check_id(key: PublicKey, stated: str) -> None:
    if key.id.hex() != stated:
        raise FormatError("the key's id does not match its name and bytes")
