"""The hash chain behind every run and ledger."""

import struct
from hashlib import sha256

_CHAIN_PREFIX = b"bitexact/v1/chain\x00"
_ENTRY_PREFIX = b"bitexact/v1/entry\x00"
_step_and_time = struct.Struct(">QQ").pack


def genesis(name: str) -> bytes:
    """The hash that a chain's first entry follows. It binds every entry to the chain's name."""
    return sha256(_CHAIN_PREFIX + name.encode()).digest()


def entry_hash(previous: bytes, step: int, ts_us: int, digest: bytes) -> bytes:
    """Raises struct.error if `step` or `ts_us` does not fit 64 unsigned bits."""
    return sha256(_ENTRY_PREFIX + previous + _step_and_time(step, ts_us) + digest).digest()
