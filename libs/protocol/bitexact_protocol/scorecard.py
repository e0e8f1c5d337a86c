"""The scorecard's rules: what a source is, and which state an expectation is in."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, get_args

import msgspec
from msgspec.structs import replace

from bitexact_protocol.event_rules import is_name
from bitexact_protocol.expectations import Declaration, Match, capture_path
from bitexact_protocol.messages.heartbeats import Heartbeat
from bitexact_protocol.working_hours import is_working

NOTE = (
    "Coverage reports when declared sources last produced evidence. It cannot see a call made "
    "outside a wrapped surface, so it is never a measure of completeness."
)

State = Literal["live", "degraded", "pending", "quiet", "dark", "silent"]
STATES: tuple[State, ...] = get_args(State)

# Unless an expectation says otherwise, a heartbeat has stopped once this many are overdue.
_MISSED_HEARTBEATS = 3


def path_of(via: str | None) -> str | None:
    """An entry's capture path. Spans are `otel`, whichever way they came."""
    path = capture_path(via or "")
    return "otel" if path == "otlp" else path if is_name(path) else None


class SourceId(NamedTuple):
    workflow: str | None = None
    environment: str | None = None
    agent_id: str | None = None
    path: str | None = None
    host: str | None = None

    @property
    def key(self) -> str:
        """No name is empty or holds a newline."""
        return "\n".join(part or "" for part in self)

    @classmethod
    def of_key(cls, key: str) -> "SourceId":
        return cls(*(part or None for part in key.split("\n", len(cls._fields) - 1)))

    @property
    def parts(self) -> dict[str, str]:
        return {name: part for name, part in self._asdict().items() if part}

    def __str__(self) -> str:
        return " ".join(f"{name}={part}" for name, part in self.parts.items())


class Source(msgspec.Struct, gc=False):
    """What the chains say of one source. Times are the recorder's, and 0 is never."""

    id: SourceId
    last_evidence_us: int = 0
    events: int = 0
    runs: int = 0
    last_loss_us: int = 0
    losses: int = 0


class Heard(msgspec.Struct):
    """A host's newest heartbeat. These times are the coverage service's."""

    heartbeat: Heartbeat
    heard_us: int
    # It outlasts the collector's restart, which its count of losses does not.
    last_loss_us: int = 0
    # None of the host's keys is in force now.
    revoked: bool = False

    def is_recent(self, now_us: int, window_us: int | None = None) -> bool:
        allowed_us = window_us or _MISSED_HEARTBEATS * self.heartbeat.interval_us
        return now_us - self.heard_us <= allowed_us


class Standing(NamedTuple):
    state: State
    last_evidence_us: int
    last_heartbeat_us: int
    last_loss_us: int


class Observations:
    """The sources and heartbeats as they were at one moment."""

    def __init__(self, sources: Sequence[Source], heard: Iterable[Heard], now_us: int) -> None:
        self.sources, self.now_us = sources, now_us
        self.heard = {each.heartbeat.host: each for each in heard}
        served = (
            Source(SourceId(*parts, host))
            for host, each in self.heard.items()
            for parts in each.heartbeat.serves
        )
        self._all = [*sources, *served]
        self._by_workflow: defaultdict[str | None, list[Source]] = defaultdict(list)
        for source in self._all:
            self._by_workflow[source.id.workflow].append(source)

    def standing(self, declared: Declaration, match: Match | None = None) -> Standing:
        """An expectation's state, or that of the narrower `match`."""
        expectation = declared.expectation
        match = match or expectation.match
        sources = self._matching(match)
        evidence_us = max((source.last_evidence_us for source in sources), default=0)
        loss_us = max((source.last_loss_us for source in sources), default=0)
        hosts = {*match.hosts, *(source.id.host for source in sources)}
        speaking = [self.heard[host] for host in hosts if host in self.heard]

        since_us = max(expectation.window_start_us(self.now_us), 1)
        state: State
        if evidence_us >= since_us:
            state = "degraded" if loss_us >= since_us else "live"
        elif not evidence_us and declared.declared_us > since_us:
            state = "pending"
        elif any(each.is_recent(self.now_us, expectation.heartbeat_us) for each in speaking):
            state = "quiet"
        else:
            state = "dark" if speaking else "silent"
        heard_us = max((each.heard_us for each in speaking), default=0)
        return Standing(state, evidence_us, heard_us, loss_us)

    def by_path(self, declared: Declaration) -> dict[str, Standing]:
        match = declared.expectation.match
        return {p: self.standing(declared, replace(match, paths=(p,))) for p in match.paths}

    def by_host(self, declared: Declaration) -> dict[str, Standing]:
        match = declared.expectation.match
        return {h: self.standing(declared, replace(match, hosts=(h,))) for h in match.hosts}

    def is_working(self, declared: Declaration) -> bool:
        return is_working(declared.expectation.working_hours, self.now_us)

    def undeclared(self, declarations: Iterable[Declaration]) -> list[Source]:
        """The sources that gave evidence, and that no expectation matches."""
        covered = {
            source.id for each in declarations for source in self._matching(each.expectation.match)
        }
        return [s for s in self.sources if s.last_evidence_us and s.id not in covered]

    def _matching(self, match: Match) -> list[Source]:
        near = self._by_workflow.get(match.workflow, ()) if match.workflow else self._all
        return [source for source in near if match.covers(*source.id)]
