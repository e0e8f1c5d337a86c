"""What an adapter keeps of a call between the framework's start event and its end event."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from itertools import islice
from time import time_ns
from typing import Generic, TypeVar

from bitexact import _events as events
from bitexact._guard import guarded
from bitexact._recording import Recording, raise_if_strict
from bitexact._reporter import Reporter
from bitexact._sightings import Call

T = TypeVar("T")

_MAX_UNDERWAY = 16_384


class Begun(Generic[T]):
    """`kind` is that of the entry that the end will make. It is None where the end makes none."""

    __slots__ = ("__weakref__", "details", "is_settled", "kind", "recording", "since_ns")

    def __init__(self, details: T, kind: str | None, recording: Recording | None) -> None:
        self.details = details
        self.kind = kind
        self.recording = recording
        self.since_ns = time_ns()
        # The run has accounted for the call already, so that its end adds nothing.
        self.is_settled = False

    def duration_us(self) -> int | None:
        return max(0, time_ns() - self.since_ns) // 1000 if self.kind else None


class Underway(Generic[T]):
    """A call that is forgotten for room, or outlasts its run unobserved, is a declared gap.

    It needs no lock: each change to the dict is one step to other threads.
    """

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._calls: dict[Hashable, Begun[T]] = {}

    def get(self, key: Hashable) -> Begun[T] | None:
        return self._calls.get(key)

    def begin(
        self, key: Hashable, details: T, kind: str | None = None, call: Call | None = None
    ) -> Begun[T]:
        """`call` tells whether the run observed it, in case the run ends first."""
        recording = self._reporter.recording()
        begun = self._calls[key] = Begun(details, kind, recording)
        if kind and recording and recording.is_live:
            recording.unfinished[begun] = partial(self._cut_short, begun, recording, call)
        if len(self._calls) > _MAX_UNDERWAY:
            self._forget_oldest()
        return begun

    def end(self, key: Hashable) -> Begun[T] | None:
        begun = self._calls.pop(key, None)
        if begun and begun.recording:
            begun.recording.unfinished.pop(begun, None)
        return begun

    def settle(self, begun: Begun[T]) -> None:
        """Leave the call to somebody else's entry."""
        begun.is_settled = True
        if begun.recording:
            begun.recording.unfinished.pop(begun, None)

    def _cut_short(self, begun: Begun[T], recording: Recording, call: Call | None) -> None:
        begun.is_settled = True
        left = call and call._replace(since_ns=begun.since_ns, failed=True)
        if not (left and recording.sightings.cancels(left, self._reporter.name)):
            self._declare("run_ended", begun, recording)

    def _forget_oldest(self) -> None:
        for key in list(islice(self._calls.copy(), _MAX_UNDERWAY // 16)):
            begun = self.end(key)
            if begun and begun.kind and not begun.is_settled and begun.recording:
                raise_if_strict("overflow", self._reporter.name)
                self._declare("overflow", begun, begun.recording)

    def _declare(self, cause: str, begun: Begun[T], recording: Recording) -> None:
        via = self._reporter.name
        where = f"{via}:{begun.kind}"
        with guarded(recording, where, via):
            recording.declare(cause, where, events.gap(cause, where, via=via))
