"""The classes that a record may make a replay build. It only names them, so none is imported."""

from __future__ import annotations

import functools
import inspect
import sys
import typing
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from types import ModuleType, SimpleNamespace
from typing import Any, TypeGuard

Classes = dict[str, type]


def annotated_classes(function: Callable[..., Any]) -> Classes:
    """Return what a function's annotations name, their fields' types, and records' subclasses."""
    annotations: dict[str, Any] = {}
    with suppress(TypeError, ValueError):  # Some built-ins have no signature.
        signature = inspect.signature(function)
        annotations["return"] = signature.return_annotation
        annotations |= {name: each.annotation for name, each in signature.parameters.items()}
    return classes_in(_evaluated(annotations, _names_around(function)))


def classes_in(hints: Iterable[object]) -> Classes:
    """Of two classes with one name, the one that is named first is taken."""
    found: Classes = {}
    waiting, seen = list(hints), set()
    for hint in waiting:
        if id(hint) in seen:
            continue
        seen.add(id(hint))
        if parts := typing.get_args(hint):
            waiting += [typing.get_origin(hint), *parts]
        elif isinstance(hint, type) and hint.__module__ not in ("builtins", "typing"):
            found.setdefault(hint.__name__, hint)
            waiting += [*_field_hints(hint), *_implied_by(hint)]
            waiting += type.__subclasses__(hint) if _is_a_record(hint) else []
        elif type(hint).__name__ in ("NewType", "TypeAliasType"):
            with suppress(Exception):
                waiting.append(getattr(hint, "__supertype__", None) or hint.__value__)  # type: ignore[attr-defined]
    return found


def errors_named(lineage: object, function: Callable[..., Any]) -> Iterator[type[BaseException]]:
    """Find an error's class and then its bases, each given as `module:name`, among those loaded."""
    for entry in lineage if isinstance(lineage, list) else ():
        module, _, path = str(entry).partition(":")
        found: Any = sys.modules.get(module)
        if "<locals>" in path:
            found = _names_around(function).get(path.rpartition(".")[2])
        else:
            for part in path.split("."):  # `getattr` could make a lazy module import something.
                is_a_namespace = issubclass(type(found), (ModuleType, type))
                found = vars(found).get(part) if is_a_namespace else None
        if _is_error(found) and found.__name__ == path.rpartition(".")[2]:
            yield found


def _is_a_record(kind: type) -> bool:
    """The subclasses of `Iterable` or `BaseModel` are half of the program, which nobody named."""
    has_fields = hasattr(kind, "__dataclass_fields__") or hasattr(kind, "__fields_set__")
    return has_fields and not kind.__module__.startswith("pydantic.")


def _implied_by(kind: type) -> list[type]:
    """A tool's LangGraph `Command` has to hold a message, in a field that is typed `Any`."""
    messages = sys.modules.get("langchain_core.messages.base")
    is_a_command = (kind.__module__, kind.__name__) == ("langgraph.types", "Command")
    return [messages.BaseMessage] if messages and is_a_command else []


def _is_error(held: Any) -> TypeGuard[type[BaseException]]:
    return issubclass(type(held), type) and issubclass(
        held, (Exception, SystemExit, KeyboardInterrupt)
    )


def _field_hints(kind: type) -> Iterator[object]:
    if isinstance(infos := getattr(kind, "__pydantic_fields__", None), dict):
        yield from (info.annotation for info in infos.values())
        return
    for base in kind.__mro__:
        with suppress(Exception):
            names = {**vars(sys.modules[base.__module__]), base.__name__: base}
            yield from _evaluated(inspect.get_annotations(base), names)


def _evaluated(annotations: dict[str, Any], names: dict[str, Any]) -> Iterator[object]:
    """One that cannot be evaluated, such as a name imported only for a type checker, is skipped."""
    for annotation in annotations.values():
        with suppress(Exception):
            alone = SimpleNamespace(__annotations__={"it": annotation})
            yield typing.get_type_hints(alone, names)["it"]


def _names_around(function: Any) -> dict[str, Any]:
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    if not inspect.isroutine(function):
        function = type(function).__call__
    names = dict(getattr(function, "__globals__", {}))
    for name, cell in zip(
        getattr(getattr(function, "__code__", None), "co_freevars", ()),
        getattr(function, "__closure__", None) or (),
        strict=True,
    ):
        with suppress(ValueError):  # The cell is still empty.
            names[name] = cell.cell_contents
    return names
