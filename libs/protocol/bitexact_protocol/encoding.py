"""Strict text forms of bytes and numbers: each value has exactly one spelling."""

import binascii
import re

from bitexact_protocol.errors import FormatError

HASH_BYTES = 32

# The last digit holds two bits of padding, which are zero.
_BASE64_HASH = re.compile(r"[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=")
_DECIMAL = re.compile(r"0|[1-9][0-9]{0,17}")


def to_base64(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def from_base64(text: str, what: str) -> bytes:
    try:
        data = binascii.a2b_base64(text)
    except ValueError:
        data = None
    if data is None or to_base64(data) != text:
        raise FormatError(f"{what} is not standard, padded base64")
    return data


def hash_from_base64(text: str) -> bytes:
    if not _BASE64_HASH.fullmatch(text):
        raise FormatError(f"a hash is not {HASH_BYTES} bytes in standard, padded base64")
    return binascii.a2b_base64(text)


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
