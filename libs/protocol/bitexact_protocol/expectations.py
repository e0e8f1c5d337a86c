"""The expectations ledger: its entries, and the state that they leave in force.

The state is a fold over headers alone. Who made a change, and why, are fields of its entry.
"""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from bitexact_protocol.durations import SECOND_US, duration_us
from bitexact_protocol.working_hours import WorkingHours, working_since_us

EXPECTATIONS = "expectations"

DECLARED = "recorder.expectation_declared"
REMOVED = "recorder.expectation_removed"
REMOVAL_REQUESTED = "recorder.expectation_removal_requested"
REMOVAL_REJECTED = "recorder.expectation_removal_rejected"
REMOVAL_WITHDRAWN = "recorder.expectation_removal_withdrawn"
UNDECLARED_ALERTS_SET = "recorder.undeclared_alerts_set"

# How long a removal raises `expectation-removed`.
REMOVAL_ALERT_US = 7 * 86400 * SECOND_US

CAPTURE_PATHS = (
    *("proxy", "sdk-python", "sdk-ts", "sdk-go", "sdk-java", "otel", "langchain"),
    *("openai-agents", "claude-agent-sdk", "adk", "auditant", "llamaindex", "vapi"),
    *("mcp-proxy", "governance"),
)

Severity = Literal["info", "warning", "critical"]
RequestOutcome = Literal["pending", "removed", "rejected", "withdrawn", "superseded"]

_CLOSING: Mapping[str, RequestOutcome] = {
    REMOVED: "removed",
    REMOVAL_REJECTED: "rejected",
    REMOVAL_WITHDRAWN: "withdrawn",
    REMOVAL_REQUESTED: "superseded",
}


def capture_path(label: str) -> str:
    """Every event passes a collector, so `relay:X` and `X` are one path."""
    return label.removeprefix("relay:")


class Match(msgspec.Struct, frozen=True, omit_defaults=True):
    """Which sources are meant. A part that is left out matches anything."""

    workflow: str | None = None
    environment: str | None = None
    agent_id: str | None = None
    # Any one of these. Both are sorted, and no path has `relay:`.
    paths: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()

    def __str__(self) -> str:
        parts = (
            f"{name}={value if isinstance(value, str) else ','.join(value)}"
            for name, value in msgspec.structs.asdict(self).items()
            if value
        )
        return " ".join(parts) or "any source"

    def covers(
        self,
        workflow: str | None,
        environment: str | None,
        agent_id: str | None,
        path: str | None,
        host: str | None,
    ) -> bool:
        return (
            self.workflow in (None, workflow)
            and self.environment in (None, environment)
            and self.agent_id in (None, agent_id)
            and (not self.paths or capture_path(path or "") in self.paths)
            and (not self.hosts or host in self.hosts)
        )


class Expectation(msgspec.Struct, frozen=True, omit_defaults=True):
    """The `meta` of a declaration. The windows are ISO 8601 durations."""

    id: str
    match: Match
    max_silence: str
    severity: Severity
    # How old a heartbeat may be and still be recent. Without it, the deployment's default holds.
    heartbeat: str | None = None
    # Only working time counts as silence.
    working_hours: WorkingHours | None = None

    @property
    def max_silence_us(self) -> int:
        return duration_us(self.max_silence)

    @property
    def heartbeat_us(self) -> int | None:
        return duration_us(self.heartbeat) if self.heartbeat else None

    def window_start_us(self, now_us: int) -> int:
        """What happened at this moment or later lies within `max_silence` of now."""
        return working_since_us(self.working_hours, now_us, self.max_silence_us)


class Declaration(msgspec.Struct, frozen=True):
    expectation: Expectation
    # Since when its sources are expected. A replacement keeps this, so that it cannot make a silent
    # source pending again, unless it points an expectation that was not critical at other sources.
    declared_us: int
    # The entry that last stated it.
    step: int
    changed_us: int


class RemovalRequest(msgspec.Struct):
    id: str
    step: int
    requested_us: int
    outcome: RequestOutcome = "pending"
    closed_step: int | None = None
    closed_us: int | None = None


class Removal(msgspec.Struct, frozen=True):
    expectation: Expectation
    step: int
    removed_us: int


class UndeclaredAlerts(msgspec.Struct, frozen=True):
    enabled: bool = False
    severity: Severity = "warning"
    # Both are None until somebody sets it.
    step: int | None = None
    changed_us: int | None = None


class Ledger(msgspec.Struct):
    """What the first `count` entries leave in force."""

    count: int = 0
    expectations: dict[str, Declaration] = {}
    # By the expectation's id. `requests` has these and the closed ones, oldest first.
    pending: dict[str, RemovalRequest] = {}
    requests: list[RemovalRequest] = []
    removals: list[Removal] = []
    undeclared_alerts: UndeclaredAlerts = UndeclaredAlerts()
    # The steps of entries that could not be read. Only tampering makes one.
    unreadable: list[int] = []

    def take_in(self, step: int, ts_us: int, kind: str, meta: Mapping[str, Any]) -> None:
        """Account for the next entry. One of an unknown kind changes nothing."""
        self.count = step + 1
        try:
            if kind == DECLARED:
                self._declare(step, ts_us, _read_expectation(meta))
            elif kind == UNDECLARED_ALERTS_SET:
                stated = {**meta, "step": step, "changed_us": ts_us}
                self.undeclared_alerts = msgspec.convert(stated, UndeclaredAlerts)
            elif kind in _CLOSING:
                self._move_removal(step, ts_us, kind, self.expectations[meta["id"]].expectation)
        except (ValueError, LookupError, TypeError, OSError, msgspec.ValidationError):
            self.unreadable.append(step)

    def recent_removals(self, now_us: int) -> list[Removal]:
        """Those that still raise `expectation-removed`, even if the id was declared again."""
        return [each for each in self.removals if now_us - each.removed_us < REMOVAL_ALERT_US]

    def _declare(self, step: int, ts_us: int, new: Expectation) -> None:
        declared_us, old = ts_us, self.expectations.get(new.id)
        if old and (old.expectation.severity == "critical" or old.expectation.match == new.match):
            declared_us = old.declared_us
        self.expectations[new.id] = Declaration(new, declared_us, step, ts_us)

    def _move_removal(self, step: int, ts_us: int, kind: str, subject: Expectation) -> None:
        if request := self.pending.pop(subject.id, None):
            request.outcome, request.closed_step, request.closed_us = _CLOSING[kind], step, ts_us
        if kind == REMOVAL_REQUESTED:
            self.pending[subject.id] = RemovalRequest(subject.id, step, ts_us)
            self.requests.append(self.pending[subject.id])
        elif kind == REMOVED:
            del self.expectations[subject.id]
            self.removals.append(Removal(subject, step, ts_us))


def _read_expectation(meta: Mapping[str, Any]) -> Expectation:
    """Its windows are tried here, so that a damaged entry cannot fail those who use them."""
    expectation = msgspec.convert(meta, Expectation)
    working_since_us(expectation.working_hours, 0, expectation.max_silence_us)
    duration_us(expectation.heartbeat or expectation.max_silence)
    return expectation
