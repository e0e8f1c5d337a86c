"""What may be said of an object that is not plain data, without giving away what it holds."""

from __future__ import annotations

import re
import sys
from typing import Any

from bitexact._secrets import scrub

_MAX_REPR_CHARS = 16 * 1024

_KEYS_TO_DATA = "sort primary foreign partition range row cache lookup group object idempotency"
_KEY = (
    "".join(f"(?<!{use})(?<!{use}_)" for use in _KEYS_TO_DATA.split())
    + r"(?<!ZoneInfo\()(?<!mon)(?<!tur)(?<!hot)key(?!word|board)"
)
_PASSWORD = r"secret|passw|pwd|credential|auth(?!or(?!i[sz]))|cookie|signature"
_SECRET_WORDS = rf"{_KEY}|token|{_PASSWORD}"
_IS_SET = r"\w{0,32}['\"]?\s{0,4}[=:]"  # api_key='…', 'token': …
_TO_A_TRIFLE = r"\s{0,4}(?:-?\d{1,5}|None|True|False)(?:[,)}\]>\s]|$)"  # key=3, max_tokens=500
_SHOWS_A_SECRET = (
    rf"(?:{_KEY}|token){_IS_SET}(?!{_TO_A_TRIFLE})|(?:{_PASSWORD}){_IS_SET}"
    r"|://[^/\s@]{1,512}@"  # A URL with a password.
    r"|\bbearer\s|\bsk-[\w-]{8}"
)
_SHORTEST_SECRET = 4

# Their repr lists whatever they hold.
_SHOW_THEIR_CONTENTS = frozenset(
    {
        "argparse._AttributeHolder",
        "builtins.dict_items",
        "builtins.dict_values",
        "builtins.mappingproxy",
        "builtins.method",
        "collections.abc.Mapping",
        "collections.abc.MappingView",
        "functools.partial",
        "types.SimpleNamespace",
    }
)


class _Hidden:
    """Stands for a field that its class keeps out of `repr`, as classes do with credentials."""

    def __repr__(self) -> str:
        return "<hidden>"


def declared_fields(value: Any) -> dict[str, object] | None:
    """Return the fields of a dataclass or a pydantic model, or None for any other object."""
    kind = type(value)
    if hasattr(kind, "__dataclass_fields__"):
        declared = {field.name: field.repr for field in sys.modules["dataclasses"].fields(kind)}
        return {
            name: getattr(value, name) if shown else _Hidden()
            for name, shown in declared.items()
            if hasattr(value, name)
        }
    if _is_subclass(kind, "pydantic.main", "BaseModel") and hasattr(kind, "model_fields"):
        infos = kind.model_fields
        held = {name: item for name, item in vars(value).items() if name in infos}
        held.update(value.__pydantic_extra__ or {})
    elif any(
        _is_subclass(kind, name, "BaseModel") for name in ("pydantic.v1.main", "pydantic.main")
    ):
        infos = {name: field.field_info for name, field in kind.__fields__.items()}
        held = vars(value)
    else:
        return None
    hidden = {name for name, info in infos.items() if not info.repr or info.exclude is True}
    return {name: _Hidden() if name in hidden else item for name, item in held.items()}


def describe(value: object) -> str:
    """Return an object's repr, or just its type's name where the repr could do harm."""
    kind = type(value)
    name_only = f"<{kind.__module__}.{kind.__qualname__}>".replace("<builtins.", "<")
    if _repr_is_off_limits(kind):
        return name_only
    try:
        text = scrub(str.__str__(repr(value))[: 2 * _MAX_REPR_CHARS])[:_MAX_REPR_CHARS]
        if re.search(_SHOWS_A_SECRET, text, re.IGNORECASE) or _shows_own_secret(value, text):
            return name_only
    except Exception:
        return name_only
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)  # Addresses differ between equal runs.


def message_of(error: BaseException) -> str:
    try:
        return scrub(str.__str__(str(error)))
    except Exception:
        return f"<{type(error).__name__}>"


def _repr_is_off_limits(kind: type) -> bool:
    return (
        kind.__repr__ is object.__repr__  # type: ignore[comparison-overlap]
        or hasattr(kind, "__next__")  # Showing an iterator's items could use them up.
        or hasattr(kind, "__anext__")
        or hasattr(kind, "__attrs_attrs__")
        or hasattr(kind, "get_secret_value")
        or any(f"{c.__module__}.{c.__name__}" in _SHOW_THEIR_CONTENTS for c in kind.__mro__)
    )


def _shows_own_secret(value: object, text: str) -> bool:
    try:
        attributes = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return False
    return any(
        type(held) is str
        and len(held) >= _SHORTEST_SECRET
        and re.search(_SECRET_WORDS, name, re.IGNORECASE)
        and held in text
        for name, held in list(attributes.items())
    )


def _is_subclass(kind: type, module: str, name: str) -> bool:
    base = getattr(sys.modules.get(module), name, None)
    return base is not None and issubclass(kind, base)
