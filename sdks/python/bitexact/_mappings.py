"""Reading the mappings and database rows that are known to be plain data in memory.

Any other mapping may fetch its items, or be the environment, so it is never walked.
"""

from __future__ import annotations

import gc
import sys
from collections import ChainMap, OrderedDict, UserDict
from collections.abc import Iterable
from types import MappingProxyType
from typing import Any

_READERS = ("__getitem__", "__iter__", "keys", "items")
_MAX_LAYERS = 16


def members_of(value: Any, layers: int = _MAX_LAYERS) -> dict[Any, Any] | None:
    """Return a copy of a mapping's members, or None if it is not known to be safe to read."""
    kind = type(value)
    if issubclass(kind, dict):
        base: Any = OrderedDict if issubclass(kind, OrderedDict) else dict
        return dict(base.items(value))
    if layers == 0:
        return None
    if kind is MappingProxyType:
        (behind,) = gc.get_referents(value)  # The only way to see what a proxy stands for.
        members = members_of(behind, layers - 1)
        is_a_class_namespace = members is not None and "__module__" in members
        return None if is_a_class_namespace else members
    if _reads_like(kind, UserDict):
        return members_of(vars(value).get("data"), layers - 1)
    if _reads_like(kind, ChainMap):
        merged: dict[Any, Any] = {}
        for layer in reversed(vars(value)["maps"]):
            if (members := members_of(layer, layers - 1)) is None:
                return None
            merged.update(members)
        return merged
    return None


def columns_of(value: Any) -> dict[Any, Any] | list[Any] | None:
    """Return a row's values by name, or as pairs if a name repeats. None if it is not a row."""
    kind = type(value)
    if _reads_like(kind, _loaded("sqlite3", "Row")):
        return _by_name(value.keys(), value)
    if kind is _loaded("sqlalchemy.engine.row", "Row"):
        return _by_name(value._fields, value)
    if kind is _loaded("sqlalchemy.engine.row", "RowMapping"):
        return _by_name(value.keys(), value._data)
    return None


def _by_name(names: Iterable[str], values: Iterable[object]) -> dict[Any, Any] | list[Any]:
    pairs = list(zip(names, values, strict=True))
    columns = dict(pairs)
    return columns if len(columns) == len(pairs) else pairs


def _reads_like(kind: type, base: type | None) -> bool:
    """A subclass that reads its items in its own way may hold other things than it shows."""
    return (
        base is not None
        and base in kind.__mro__
        and all(getattr(kind, name, None) is getattr(base, name, None) for name in _READERS)
    )


def _loaded(module: str, name: str) -> type | None:
    return getattr(sys.modules.get(module), name, None)
