"""Reading a `$repr` back: literals, and calls of the standard library's value types. No `eval`."""

from __future__ import annotations

import ast
import datetime
import pathlib
import re
import zoneinfo
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import Any
from uuid import UUID


class Pairs(list[tuple[Any, Any]]):
    """A mapping's members, whose keys may not be hashable until they are rebuilt."""


def _zone(key: str) -> zoneinfo.ZoneInfo:
    if key not in _zones():
        raise ValueError("no such time zone")
    return zoneinfo.ZoneInfo(key)


def _fraction(numerator: int, denominator: int) -> Fraction:
    return Fraction(numerator, denominator)  # From a text, it would compute any power of ten.


def _offset_zone(seconds: int = 0) -> datetime.timezone:
    return datetime.timezone(datetime.timedelta(seconds=seconds))


_zones = cache(zoneinfo.available_timezones)
_CALLS: dict[str, Callable[..., object]] = {
    "Decimal": Decimal,
    "Fraction": _fraction,
    "UUID": UUID,
    "PosixPath": pathlib.Path,
    "WindowsPath": pathlib.Path,
    "PurePosixPath": pathlib.PurePosixPath,
    "PureWindowsPath": pathlib.PureWindowsPath,
    "range": range,
    "datetime.date": datetime.date,
    "datetime.datetime": datetime.datetime,
    "datetime.time": datetime.time,
    "datetime.timedelta": datetime.timedelta,
    "datetime.timezone": datetime.timezone,
    "zoneinfo.ZoneInfo": _zone,
    "TzInfo": _offset_zone,  # What pydantic gives a time that it parsed.
}
_NAMES = {"datetime.timezone.utc": datetime.timezone.utc, "UTC": 0}
# Strings come first, so that nothing inside one is taken for a member.
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ENUM_MEMBER = re.compile(rf"{_STRING}|<(\w+\.[\w|]+): (?:{_STRING}|[^<>'\"])*>")


def parse(text: str) -> object:
    """Raises ValueError for anything else."""
    try:
        return _value(ast.parse(_ENUM_MEMBER.sub(_as_tag, text), mode="eval").body)
    except (SyntaxError, TypeError, KeyError, ArithmeticError, MemoryError) as error:
        raise ValueError("not a repr that can be read") from error


def _as_tag(found: re.Match[str]) -> str:
    """`<Band.GOOD: 1>` is no Python, so it becomes the tag that it is outside a `$repr`."""
    return repr({"$repr": found[1]}) if found[1] else found[0]


def _value(node: Any) -> object:
    if isinstance(node, ast.Call):
        keywords = {str(keyword.arg): _value(keyword.value) for keyword in node.keywords}
        return _CALLS[ast.unparse(node.func)](*map(_value, node.args), **keywords)
    if isinstance(node, (ast.Attribute, ast.Name)):
        return _NAMES[ast.unparse(node)]
    if isinstance(node, ast.List):
        return [_value(item) for item in node.elts]
    if isinstance(node, ast.Dict):
        pairs = Pairs(zip(map(_value, node.keys), map(_value, node.values), strict=True))
        return dict(pairs) if all(type(key) is str for key, _ in pairs) else pairs
    return ast.literal_eval(node)
