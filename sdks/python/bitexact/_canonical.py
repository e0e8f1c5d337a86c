"""RFC 8785 canonical JSON, so that every language gets one digest for one input."""

from __future__ import annotations

import hashlib
import math
from typing import Any

from bitexact._json import quote
from bitexact._limits import MAX_DEPTH, MIB

# Past this, a double cannot tell neighbouring integers apart, so two inputs would share a hash.
_MAX_EXACT_INT = 2**53 - 1
_BUDGET = 256 * MIB
_PIECE_COST = 16


class NotJson(ValueError):
    """The value has no canonical form."""


def canonical_sha256(value: object) -> str:
    """Raises NotJson."""
    return hashlib.sha256(canonical(value)).hexdigest()


def canonical(value: object) -> bytes:
    """Raises NotJson."""
    writer = _Writer()
    try:
        writer.value(value, MAX_DEPTH)
        return "".join(writer.pieces).encode()
    except UnicodeEncodeError:
        raise NotJson("a string holds a lone surrogate") from None


class _Writer:
    def __init__(self) -> None:
        self.pieces: list[str] = []
        self._budget = _BUDGET

    def value(self, value: Any, room: int) -> None:
        if not isinstance(value, (dict, list, tuple)):
            self._put(_scalar(value))
        elif room == 0:
            raise NotJson("the value is cyclic, or nested too deeply")
        elif isinstance(value, dict):
            if not all(isinstance(name, str) for name in value):
                raise NotJson("an object has a name that is not a string")
            self._put("{")
            for index, name in enumerate(sorted(value, key=lambda n: n.encode("utf-16-be"))):
                self._put(f"{',' if index else ''}{quote(name)}:")
                self.value(value[name], room - 1)
            self._put("}")
        else:
            self._put("[")
            for index, item in enumerate(value):
                if index:
                    self._put(",")
                self.value(item, room - 1)
            self._put("]")

    def _put(self, piece: str) -> None:
        self._budget -= len(piece) + _PIECE_COST
        if self._budget < 0:
            raise NotJson("the value is too large")
        self.pieces.append(piece)


def _scalar(value: object) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, int) and abs(value) <= _MAX_EXACT_INT:
        return int.__repr__(value)
    if isinstance(value, float) and math.isfinite(value):
        return _number(float.__float__(value))
    raise NotJson(f"JSON cannot hold this {type(value).__name__}")


def _number(number: float) -> str:
    """Write a double as ECMAScript does. Python's repr has the same digits, laid out otherwise."""
    if number == 0:
        return "0"
    mantissa, _, exponent = repr(abs(number)).partition("e")
    whole, _, fraction = mantissa.partition(".")
    significant = (whole + fraction).lstrip("0")
    point = len(significant) - len(fraction) + int(exponent or 0)
    digits = significant.rstrip("0")
    if len(digits) <= point <= 21:
        text = digits.ljust(point, "0")
    elif 0 < point <= 21:
        text = f"{digits[:point]}.{digits[point:]}"
    elif -6 < point <= 0:
        text = f"0.{'0' * -point}{digits}"
    else:
        text = f"{digits[0]}.{digits[1:]}".rstrip(".") + f"e{point - 1:+d}"
    return f"-{text}" if number < 0 else text
