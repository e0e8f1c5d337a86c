"""Strict text forms of bytes and numbers: each value has exactly one spelling."""

import base64
import binascii
import re

from bitexact_protocol.errors import FormatError

HASH_BYTES = 32

_DECIMAL = re.compile(r"0|[1-9][0-9]{0,17}")


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def from_base64(text: str, what: str) -> bytes:
    try:
        data = binascii.a2b_base64(text)
    except ValueError:
        data = None
    if data is None or to_base64(data) != text:
        raise FormatError(f"{what} is not standard, padded base64")
    return data


def hash_from_base64(text: str) -> bytes:
    data = from_base64(text, "a hash")
    if len(data) != HASH_BYTES:
        raise FormatError(f"a hash is not {HASH_BYTES} bytes")
    return data


def from_hex(text: str, what: str, size: int = HASH_BYTES) -> bytes:
    try:
        data = bytes.fromhex(text)
    except ValueError:
        data = b""
    if len(data) != size or data.hex() != text:
        raise FormatError(f"{what} is not {size * 2} lowercase hex digits")
    return data


def from_decimal(text: str, what: str) -> int:
    if not _DECIMAL.fullmatch(text):
        raise FormatError(f"{what} is not a decimal number of at most 18 digits")
    return int(text)
