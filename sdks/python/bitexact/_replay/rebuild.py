"""From a recorded value and its type marks back to what the agent got. No I/O.

Only the built-in containers, the value types of `reprs`, and the given classes are ever built.
"""

from __future__ import annotations

import base64
import collections
import dataclasses
import enum
import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from bitexact._events import label
from bitexact._replay import reprs
from bitexact._replay.permitted import Classes
from bitexact._replay.reprs import Pairs

_BUILT_IN: Classes = {
    kind.__name__: kind
    for kind in (
        *(str, int, float, bool, type(None), bytes, bytearray, memoryview),
        *(list, tuple, set, frozenset, collections.deque),
        *(dict, MappingProxyType, collections.OrderedDict, collections.defaultdict),
        *(collections.Counter, collections.ChainMap, collections.UserDict),
    )
}
_HIDDEN = {"$repr": "<hidden>"}
_NAME_CHARS = 80


class NotRebuilt(Exception):
    """The message says why, and holds no content."""


def rebuild(plain: object, mark: object, classes: Classes) -> Any:
    try:
        return _rebuilt(plain, mark, classes)
    except NotRebuilt:
        raise
    except Exception as error:
        raise NotRebuilt(f"its value does not fit its types ({type(error).__name__})") from None


def _rebuilt(plain: Any, mark: Any, classes: Classes) -> Any:
    name, inner = mark if isinstance(mark, list) else (mark, {})
    kind = classes.get(name) or _BUILT_IN.get(name)
    if kind and issubclass(kind, enum.Enum):
        return _member(kind, plain)
    if kind and kind.__module__ == "pydantic.networks" and kind.__name__.endswith(("Url", "Dsn")):
        return kind(reprs.parse(plain["$repr"].removeprefix(kind.__name__)))
    value = _untagged(plain, name)
    if name is not None and kind is None and type(value).__name__ != name:
        raise NotRebuilt(f"it holds {_a(name)}, which no annotation of the tool names")
    if kind and getattr(kind, "__pydantic_root_model__", False):
        return kind.model_construct(_rebuilt(plain, inner.get("0"), classes))  # type: ignore[attr-defined]
    if isinstance(value, (dict, Pairs)):
        return _mapping(value.items() if isinstance(value, dict) else value, kind, inner, classes)
    if isinstance(value, list):
        value = [_rebuilt(item, inner.get(str(at)), classes) for at, item in enumerate(value)]
    return value if kind is None else _as(kind, value)


def _untagged(plain: Any, name: object) -> Any:
    if type(plain) is not dict or len(plain) != 1:
        return plain
    ((tag, content),) = plain.items()
    if tag == "$base64":
        return base64.b64decode(content, validate=True)
    if tag == "$float":
        return float(content)
    if tag == "$repr":
        try:
            return reprs.parse(content)
        except ValueError:
            what = _a(name) if name else "a value"
            raise NotRebuilt(f"it holds {what} of which only a description was recorded") from None
    return dict(content) if tag == "$literal" else plain


def _mapping(pairs: Any, kind: Any, inner: Mapping[str, Any], classes: Classes) -> Any:
    is_a_record = dataclasses.is_dataclass(kind) or hasattr(kind, "__fields_set__")
    members, hidden, names = {}, [], []
    for at, (key, member) in enumerate(pairs):
        names.append(key)
        if is_a_record and member == _HIDDEN:
            hidden.append(key)
        else:
            key = _rebuilt(key, inner.get(f"k{at}"), classes)
            members[key] = _rebuilt(member, inner.get(str(at)), classes)
    if not is_a_record:
        return members if kind is None else _as(kind, members)
    made = _dataclass(kind, members) if dataclasses.is_dataclass(kind) else _model(kind, members)
    if hasattr(kind, "__pydantic_fields_set__"):
        made.__pydantic_fields_set__.difference_update(names[at] for at in inner.get("unset", ()))
    if lacking := [name for name in hidden if not hasattr(made, name)]:
        raise NotRebuilt(f"{kind.__name__} kept its field {label(str(lacking[0]))} off the record")
    return made


def _dataclass(kind: Any, members: dict[str, object]) -> Any:
    fields = {field.name: field for field in dataclasses.fields(kind)}
    if not members.keys() <= fields.keys():
        raise NotRebuilt(f"it has a field that {kind.__name__} no longer has")
    try:  # For what `__post_init__` derives, and for defaults.
        made = kind(**{name: value for name, value in members.items() if fields[name].init})
    except Exception:
        made = object.__new__(kind)
    for name, value in members.items():
        object.__setattr__(made, name, value)
    return made


def _model(kind: Any, members: dict[str, object]) -> Any:
    """The values were validated when they were live, and a second time could change them."""
    made = (getattr(kind, "model_construct", None) or kind.construct)(**members)
    # `construct` reads a name as an alias first, and another field may have that alias.
    vars(made).update({name: value for name, value in members.items() if name in vars(made)})
    return made


def _member(kind: Any, plain: Any) -> object:
    if not (isinstance(plain, dict) and "$repr" in plain):
        return kind(plain)
    named = re.match(r"<?\w+\.([\w|]+)", plain["$repr"])
    first, *more = [kind[name] for name in named[1].split("|")] if named else [kind(0)]
    for flag in more:
        first |= flag
    return first


def _as(kind: Any, value: Any) -> Any:
    if type(value) is kind:
        return value
    if hasattr(kind, "_fields") and issubclass(kind, tuple):
        return kind._make(value)
    if issubclass(kind, collections.defaultdict):
        return kind(None, value)
    for same in (
        (str,),
        (int,),
        (float,),
        (bytes, bytearray, memoryview),
        (list, tuple, set, frozenset, collections.deque),
        (dict, Mapping),
    ):
        if type(value) is same[0] and issubclass(kind, same):
            return kind(value)
    raise NotRebuilt(f"it holds {_a(kind.__name__)}, which is not a type that can be rebuilt")


def _a(name: object) -> str:
    return f"a value of type {label(str(name), _NAME_CHARS)}"
