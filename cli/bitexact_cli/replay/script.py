"""Which of a run's steps a replay serves, and in what order. No I/O."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from bitexact._mcp.entries import VIA_MCP_PROXY
from bitexact._replay.mcp_answers import RESULT_CLASSES
from bitexact._sightings import MODEL, TOOL
from bitexact_cli.replay.record import NOT_RECORDED, Step
from bitexact_cli.replay.requests import Reader, Request
from bitexact_protocol.header import OBSERVED

_ASKED_WITH = {MODEL: ("url", "request"), TOOL: ("args",)}
_ANSWERED_WITH = ("response", "result", "result_types", "returned", "returned_types", "error")


@dataclass(frozen=True, eq=False)
class Cue:
    """A recorded call that the agent is to make again."""

    step: Step
    kind: str
    # None if the record does not show what was asked.
    request: Request | None
    # Why it cannot be served.
    obstacle: str | None
    # It may have been made inside a tool that is served whole, or after the agent was done.
    is_optional: bool

    @property
    def tool(self) -> str | None:
        return str(self.step.meta.get("tool")) if self.kind == TOOL else None

    def __str__(self) -> str:
        return str(self.request or (f"tool {self.tool}" if self.tool else "model call"))


def kind_of(step: Step) -> str | None:
    """Whether a step is a model call or a tool call that can be served, being observed."""
    if step.prov != OBSERVED:
        return None
    is_a_pause = step.kind == "context" and step.meta.get("name") == "interrupt"
    if step.kind == "tool_call" or (is_a_pause and "tool" in step.meta):
        return TOOL
    return MODEL if step.kind == "http_call" else None


def is_mcp(step: Step) -> bool:
    error = step.fields.get("error")
    is_json_rpc = isinstance(error, dict) and "code" in error
    return (
        step.via == VIA_MCP_PROXY or step.meta.get("result_class") in RESULT_CLASSES or is_json_rpc
    )


def outside_tools(steps: Sequence[Step]) -> list[Step]:
    """Leave out what happened inside a recorded tool, since it is served with the tool."""
    frames = {step.frame for step in steps if step.frame and kind_of(step) == TOOL}
    return [step for step in steps if step.within not in frames]


def prefix_of(steps: Sequence[Step], count: int) -> list[Step]:
    """The steps before a fork. A tool's entry follows those of the calls that it made."""
    later = [step for step in steps[count:] if step.frame and kind_of(step) == TOOL]
    frames, is_enclosed = {step.frame for step in later}, _enclosure_test(later)
    return [
        replace(step, is_in_a_live_tool=step.within in frames or is_enclosed(step))
        for step in steps[:count]
    ]


def cues_of(steps: Sequence[Step], reader: Reader) -> list[Cue]:
    is_enclosed = _enclosure_test(steps)
    return [
        cue_of(
            step,
            reader,
            is_optional=is_enclosed(step) or step.is_in_a_live_tool or "unfinished" in step.meta,
        )
        for step in outside_tools(steps)
        if kind_of(step)
    ]


def mcp_cues_of(steps: Sequence[Step], reader: Reader) -> list[Cue]:
    """A proxy that had no grant left its entry beside the wrapper's, and the call comes once."""
    cues = [cue_of(step, reader) for step in steps if kind_of(step) == TOOL]
    proxied = {cue.request.key for cue in cues if cue.request and cue.step.via == VIA_MCP_PROXY}

    def is_due(cue: Cue) -> bool:
        is_a_copy = cue.request is not None and cue.request.key in proxied
        return cue.step.via == VIA_MCP_PROXY or (is_mcp(cue.step) and not is_a_copy)

    return [replace(cue, is_optional=not is_due(cue)) for cue in cues]


def cue_of(step: Step, reader: Reader, *, is_optional: bool = False) -> Cue:
    kind, meta, fields = kind_of(step) or TOOL, step.meta, step.fields
    request = None
    if all(name in fields for name in _ASKED_WITH[kind]):
        request = (
            reader.tool_call(str(meta.get("tool")), fields["args"])
            if kind == TOOL
            else reader.model_call(str(meta.get("method")), str(fields["url"]), fields["request"])
        )
    obstacles = [
        f"its `{name}` {step.withheld.get(name, NOT_RECORDED)}"
        for name in _needed(step, kind)
        if name not in fields
    ]
    is_a_generator = meta.get("result_class") == "generator"
    is_optional = is_optional and not (is_a_generator and step.frame)
    return Cue(step, kind, request, next(iter(obstacles), None), is_optional)


def in_order_made(same: Sequence[Cue]) -> list[Cue]:
    """Order identical calls as they began. Their steps are in the order in which they ended."""
    frames = [(cue.step.frame or "").partition(".") for cue in same]
    starts = [cue.step.interval_us or () for cue in same]
    order: Sequence[object] = range(len(same))
    if len({writer for writer, _, _ in frames}) == 1 and all(n.isdecimal() for *_, n in frames):
        order = [(len(count), count) for *_, count in frames]
    elif all(starts):
        order = starts
    places = sorted(range(len(same)), key=lambda at: (same[at].is_optional, order[at]))
    return [same[at] for at in places]


def racing_twin(cues: Iterable[Cue]) -> Cue | None:
    """A model call that overlapped an identical one. Clients do not send such calls in order."""
    ends: dict[bytes, int] = {}
    timed = [(span, cue) for cue in cues if cue.kind == MODEL and (span := cue.step.interval_us)]
    for (start, end), cue in sorted(timed, key=lambda pair: pair[0]):
        if cue.request:
            if start < ends.get(cue.request.key, start):
                return cue
            ends[cue.request.key] = end
    return None


def only_reported(steps: Sequence[Step]) -> list[Step]:
    """The calls that a framework reported and nothing observed. A replay would really make them."""
    tools = {str(step.meta.get("tool")) for step in steps if kind_of(step) == TOOL}
    observed = [step for step in steps if kind_of(step) == MODEL]
    is_proxied = any(step.meta.get("observed_from") == "outside" for step in observed)

    def is_a_copy(step: Step) -> bool:
        if step.kind == "tool_call":
            name = str(step.meta.get("tool"))
            return name in tools or name.rpartition("__")[2] in tools
        # The agent's process drops its own copies, but knows nothing of these two doors.
        return is_proxied or (bool(observed) and step.via == "otlp")

    return [
        step
        for step in outside_tools(steps)
        if step.kind in ("model", "tool_call") and step.prov != OBSERVED and not is_a_copy(step)
    ]


def _needed(step: Step, kind: str) -> Iterator[str]:
    yield from _ASKED_WITH[kind]
    yield from (name for name in (*_ANSWERED_WITH, "value") if name in step.withheld)
    if kind == MODEL and "http_status" in step.meta:
        yield "response"
    elif step.kind == "tool_call" and not step.meta.get("unfinished"):
        has_failed = step.meta.get("status") == "error" and "result" not in step.fields
        yield "error" if has_failed else "result"


def _enclosure_test(steps: Sequence[Step]) -> Callable[[Step], bool]:
    """A relay or a proxy cannot see which tool a call is made in, so the clocks have to say."""
    tools = sorted(
        interval for step in steps if step.frame and (interval := step.interval_us) is not None
    )
    starts = [start for start, _ in tools]
    latest_ends = list(accumulate((end for _, end in tools), max))

    def is_enclosed(step: Step) -> bool:
        is_blind = step.meta.get("relayed") or step.meta.get("observed_from") == "outside"
        if not (is_blind and tools and (interval := step.interval_us)):
            return False
        begun = bisect_right(starts, interval[0])
        return begun > 0 and latest_ends[begun - 1] >= interval[0]

    return is_enclosed
