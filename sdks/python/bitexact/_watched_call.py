"""What recorded tools and checks share: one entry for each call, however the call ends."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

from bitexact._context import Scope
from bitexact._events import gap
from bitexact._guard import contain, guarded
from bitexact._recording import raise_if_strict
from bitexact._watcher import Begin, Function, Watcher
from bitexact._wrapping import name_of, wrap

NO_RESULT = object()


class WatchedCall(Watcher):
    """Whoever takes it out of the run's calls in progress records it: its end, or the run's."""

    __slots__ = (
        "_generating",
        "_in_progress",
        "_is_declared_late",
        "_recording",
        "_started_ns",
        "_where",
        "_within",
    )

    def __init__(self, scope: Scope, where: str) -> None:
        self.scope = scope
        self._recording, self._within = scope
        self._where = where
        self._generating = self._is_declared_late = False

    def started(self) -> None:
        self._started_ns = perf_counter_ns()
        self._in_progress = self._recording.unfinished  # A forked child's run gets a new one.
        if self._recording.ended:
            self._declare_late()
        else:
            self._in_progress[self] = self._cut_short

    def deferred(self, form: str) -> None:
        self._in_progress.pop(self, None)

    def generating(self) -> None:
        self._generating = True

    def yielded(self, item: object) -> None:
        if self not in self._in_progress:
            self._declare_late()
            return
        try:
            self._note(item)
        except Exception as error:
            contain(error, self._recording, self._where)

    def returned(self, result: object, error: BaseException | None = None) -> None:
        if self._in_progress.pop(self, None):
            try:
                self._record(result, error)
            except Exception as failure:
                contain(failure, self._recording, self._where)
        elif (
            not self._generating
            or isinstance(error, Exception)
            or (result is not None and result is not NO_RESULT)
        ):  # There is more to it than the run's end recorded.
            self._declare_late()

    def failed(self, error: BaseException) -> None:
        self.returned(NO_RESULT, error)

    def closed(self) -> None:
        self.returned(NO_RESULT)

    def _cut_short(self) -> None:
        with guarded(self._recording, self._where):
            self._record(NO_RESULT, None)
        if not self._generating:  # It has a result to come, and the process may not live to say so.
            self._declare_run_ended()

    def _declare_late(self) -> None:
        self._declare_run_ended()
        raise_if_strict("run_ended", self._where)

    def _declare_run_ended(self) -> None:
        if not self._is_declared_late:
            self._is_declared_late = True
            with guarded(self._recording, self._where):
                self._recording.declare("run_ended", self._where, gap("run_ended", self._where))

    def _note(self, item: object) -> None:
        raise NotImplementedError

    def _record(self, result: object, error: BaseException | None) -> None:
        """Write the entry. With neither a result nor an error, the call was left unfinished."""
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
