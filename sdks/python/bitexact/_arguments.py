"""A call's arguments by name. `inspect.Signature.bind` would cost as much as the whole event."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

_REQUIRED = object()


class Binder:
    """Names arguments in the signature's order, with its defaults, less `self` and `hidden`.

    Arguments that do not fit are named as far as they go: raising is the function's business.
    """

    def __init__(self, function: Callable[..., Any], hidden: Collection[str] = ()) -> None:
        import inspect

        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):  # Some built-ins have no signature.
            parameters = []
        positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        receiver = [p.name for p in positional[:1] if _is_receiver(p.name, function)]
        self._left_out = (*receiver, *hidden)
        self._names = tuple(p.name for p in positional)
        self._rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
        self._more = next((p.name for p in parameters if p.kind is p.VAR_KEYWORD), "kwargs")
        self._not_keywords = frozenset(
            p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL)
        )
        self._template = {
            p.name: ()
            if p.kind is p.VAR_POSITIONAL
            else _REQUIRED
            if p.default is p.empty
            else p.default
            for p in parameters
            if p.kind is not p.VAR_KEYWORD
        }
        self._required = tuple(name for name, held in self._template.items() if held is _REQUIRED)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        named = self._template.copy()
        if args:
            named.update(zip(self._names, args))  # noqa: B905 (either may be the longer)
            if len(args) > len(self._names):
                named[self._rest] = args[len(self._names) :]
        if kwargs:
            named.update(
                kwargs if self._not_keywords.isdisjoint(kwargs) else self._set_apart(kwargs)
            )
        for name in self._required:
            if named[name] is _REQUIRED:
                del named[name]
        if self._left_out:
            for name in self._left_out:
                named.pop(name, None)
        return named

    def _set_apart(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        """Keep a keyword from hiding the positional argument that has its name."""
        clashing = {name: kwargs[name] for name in kwargs if name in self._not_keywords}
        others = {name: kwargs[name] for name in kwargs if name not in clashing}
        return {**others, self._more: clashing}


def _is_receiver(first_parameter: str, function: object) -> bool:
    owner = getattr(function, "__qualname__", "").rpartition(".")[0]
    is_in_a_class = bool(owner) and not owner.endswith("<locals>")
    return first_parameter == "self" or (first_parameter == "cls" and is_in_a_class)
