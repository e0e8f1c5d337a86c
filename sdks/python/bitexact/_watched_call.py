"""What recorded tools and checks share: one entry for each call, however the call ends."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from bitexact._context import Scope
from bitexact._guard import contain
from bitexact._wrapping import Begin, Function, Watcher, name_of, wrap

NO_RESULT = object()


class WatchedCall(Watcher):
    __slots__ = ("_generating", "_is_on_record", "_recording", "_where", "_within")

    def __init__(self, scope: Scope, where: str) -> None:
        self.scope = scope
        self._recording, self._within = scope
        self._where = where
        self._generating = False
        self._is_on_record = False

    def generating(self) -> None:
        self._generating = True
        self._recording.unfinished[self] = self.closed

    def yielded(self, item: object) -> None:
        self._is_on_record = False  # If the run's end recorded it as it stood, there is more now.
        try:
            self._note(item)
        except Exception as error:
            contain(error, self._recording, self._where)

    def returned(self, result: object) -> None:
        self._finish(result, None)

    def failed(self, error: BaseException) -> None:
        self._finish(NO_RESULT, error)

    def closed(self) -> None:
        self._finish(NO_RESULT, None)

    def _finish(self, result: object, error: BaseException | None) -> None:
        if self._generating:
            self._recording.unfinished.pop(self, None)
            if self._is_on_record:
                return
            self._is_on_record = True
        try:
            self._record(result, error)
        except Exception as failure:
            contain(failure, self._recording, self._where)

    def _note(self, item: object) -> None:
        raise NotImplementedError

    def _record(self, result: object, error: BaseException | None) -> None:
        """Write the entry. With neither a result nor an error, a generator was left unfinished."""
        raise NotImplementedError


def decorate(target: Any, name: object, begin_for: Callable[[Function, str], Begin]) -> Any:
    """Serve `@decorator`, `@decorator("name")` and `@decorator(name="name")`."""

    def decorator(function: Any) -> Any:
        if isinstance(function, (staticmethod, classmethod)):
            return type(function)(decorator(function.__func__))
        if not callable(function):
            raise TypeError(f"only a function can be recorded, not {type(function).__name__}")
        return wrap(function, begin_for(function, str(name) if name else name_of(function)))

    if target is None or isinstance(target, str):
        name = target or name
        return decorator
    return decorator(target)
