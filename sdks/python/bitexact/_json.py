"""Compact JSON, in the order given, that escapes only what it must."""

from __future__ import annotations

import json.encoder
from collections.abc import Callable, Iterable
from typing import cast

_ENCODER = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, allow_nan=False, separators=(",", ":")
)

quote: Callable[[str], str] = json.encoder.encode_basestring


def _make_encoder() -> Callable[[object, int], Iterable[str]]:
    """`JSONEncoder.encode` builds this anew for each value, which doubles a small value's cost."""
    make = getattr(json.encoder, "c_make_encoder", None)
    if make is None:
        return lambda value, _: _ENCODER.iterencode(value)
    encoder = make(None, _ENCODER.default, quote, None, ":", ",", False, False, False)
    return cast(Callable[[object, int], Iterable[str]], encoder)


_pieces = _make_encoder()


def dump(plain: object) -> bytes:
    """Encode plain JSON data. UTF-8 has no lone surrogates, so those become `\\udXXX` escapes."""
    return "".join(_pieces(plain, 0)).encode("utf-8", "backslashreplace")
