"""Carrying the run to a process pool's worker, for an agent that did not ask for that.

So nothing may change for the agent: the worker need not have this package, it may open a run of
its own, and it writes nothing to the run unless it records something.
"""

from __future__ import annotations

import functools
from operator import methodcaller
from typing import Any, NamedTuple

from bitexact._context import ACTIVE, OPEN, enter, restore
from bitexact._guard import guarded
from bitexact._recording import Recording
from bitexact._watcher import Function

# Whether the call carries a run, its frame, and that run or else all that are open, each as its
# id, its execution, and whether it was opened and has ended. Built-in types only.
_Origin = tuple[bool, "str | None", tuple[tuple[str, str, bool, bool], ...]]


class ForWorker:
    """Unpickles as a function that runs in the caller's run or, without this package, as it was."""

    def __init__(self, function: Function) -> None:
        scope = ACTIVE.get()
        recordings = [scope[0]] if scope else list(OPEN)
        for recording in recordings:
            recording.shared = True
        runs = tuple((r.run, r.exec, r.opened, r.ended) for r in recordings)
        self._origin: _Origin = (scope is not None, scope[1] if scope else None, runs)
        self._function = function

    def __call__(self, /, *args: Any) -> Any:
        return self._function(*args)

    def __reduce__(self) -> tuple[Any, ...]:
        from pydoc import locate

        # The pickle names only the standard library. `locate` gives None for a missing module,
        # and `{}.get` then stands in for `_carried`, and hands back the function itself.
        module = _OnArrival(locate, (__name__,))
        carried = _OnArrival(getattr, (module, "_carried", _OnArrival(getattr, ({}, "get"))))
        return methodcaller("__call__", self._origin, self._function), (carried,)


class _OnArrival(NamedTuple):
    """Unpickles as the result of a call."""

    function: Function
    args: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.args


def _carried(origin: _Origin, function: Function) -> Function:
    return functools.partial(_call_from, origin, function)


def _call_from(origin: _Origin, function: Function, /, *args: Any) -> Any:
    carries_a_run, frame, runs = origin
    recordings = [Recording.of_another_process(*run) for run in runs]
    forked_in = [recording for recording in list(OPEN) if recording.inherited]
    for recording in forked_in:
        del OPEN[recording]
    live = [recording for recording in recordings if recording.is_live]
    for recording in live:
        recording.publish()
    token = enter((recordings[0], frame) if carries_a_run else None)
    try:
        return function(*args)
    finally:
        restore(token)
        for recording in forked_in:
            recording.publish()
        for recording in live:
            with guarded(recording, "run_in_executor"):
                recording.close(None)
