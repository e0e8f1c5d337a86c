"""One call, one entry: the calls that a run observed, and which second-hand copies they cancel.

A proxy outranks an in-process wrapper, which outranks a framework's report. Each observed call
cancels one copy from each claimant, so two reporters never cancel each other. In doubt the copy
is kept: a call on the record twice is a smaller fault than a call that is missing. No I/O.
"""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

MODEL = "model"
TOOL = "tool"

# SESSION is a wrapped MCP session's call inside a recorded function, which may only forward to it.
REPORT, WRAPPER, SESSION, PROXY = range(4)

_REMEMBERED = 4096
_MAX_ARGS_BYTES = 2048
_NEVER = 2**63


class Call(NamedTuple):
    """A call as a weaker source knows it. Whatever it does not know matches anything."""

    kind: str
    # When it began and ended, by `time.time_ns`. The observed call must have begun in between.
    since_ns: int
    until_ns: int = _NEVER
    # Each name that the tool may have been observed under.
    names: tuple[str, ...] = ()
    args: object = None
    # The provider's own id for its response, never one that a framework made up.
    response_id: str | None = None
    failed: bool = False


class Sighting:
    """An observed call. A model call is noted as it starts, and completed when it ends."""

    __slots__ = ("args", "claimants", "failed", "name", "rank", "response_id", "started_ns")

    def __init__(self, rank: int, started_ns: int, name: str = "", args: object = None) -> None:
        self.rank = rank
        self.started_ns = started_ns
        self.name = name
        self.args = args if type(args) is bytes and len(args) <= _MAX_ARGS_BYTES else None
        self.response_id: str | None = None
        self.failed: bool | None = None
        self.claimants: dict[str, Call] = {}


class Sightings:
    """Needs no lock: appending, copying and `setdefault` are each one step to other threads."""

    def __init__(self) -> None:
        self.tools: deque[Sighting] = deque(maxlen=_REMEMBERED)
        self.models: deque[Sighting] = deque(maxlen=_REMEMBERED)
        # Spares the wrappers a search, in the many runs in which nothing outranks them.
        self.has_proxied_tools = False

    def saw_tool(self, rank: int, started_ns: int, name: str, args: object) -> None:
        """Note a call that is on the record. `args` is the JSON text of its arguments."""
        self.tools.append(Sighting(rank, started_ns, name, args))
        if rank > WRAPPER:
            self.has_proxied_tools = True

    def saw_model_call(self, started_ns: int) -> Sighting:
        sighting = Sighting(PROXY, started_ns)
        self.models.append(sighting)
        return sighting

    def cancels(self, call: Call, claimant: str, rank: int = REPORT) -> bool:
        """Tell whether a stronger source recorded this call, and if so use that sighting up."""
        seen, fits = (self.tools, _is_tool) if call.kind == TOOL else (self.models, _is_model)
        candidates = [
            sighting
            for sighting in tuple(seen)
            if call.since_ns <= sighting.started_ns <= call.until_ns
            and sighting.rank > rank
            and claimant not in sighting.claimants
            and fits(call, sighting)
        ]
        # Taking the earliest leaves the most for the overlapping calls that end later.
        candidates.sort(key=lambda s: (bool(s.failed) != call.failed, s.started_ns))
        mine = call._replace(args=None)
        return any(s.claimants.setdefault(claimant, mine) is mine for s in candidates)


def _is_model(call: Call, sighting: Sighting) -> bool:
    if call.response_id and sighting.response_id:
        return call.response_id == sighting.response_id
    # A client that gives up knows so before the relay does. One that got its answer never does.
    return call.failed or sighting.failed is False


def _is_tool(call: Call, sighting: Sighting) -> bool:
    if sighting.name not in call.names:
        return False
    return arguments_agree(json.loads(sighting.args) if sighting.args else None, call.args)


def arguments_agree(seen: object, told: object) -> bool:
    if not isinstance(seen, dict) or not isinstance(told, Mapping):
        return True
    return not any(_differ(value, told.get(name)) for name, value in seen.items())


def _differ(one: object, other: object) -> bool:
    """Frameworks add defaults and coerce types, so only plain values that both sides have count."""
    if not isinstance(one, (str, int, float)) or not isinstance(other, (str, int, float)):
        return False
    return one != other and _loosely(one) != _loosely(other)


def _loosely(value: str | float) -> str:
    return str(value).strip().casefold().removesuffix(".0")
