"""Which run each span goes to, and which runs a root span may end. No I/O."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from bitexact._ids import is_run_id, is_run_ref
from bitexact._otel.mapping import SpanCall, call_in
from bitexact._otel.nesting import Recorded, remember
from bitexact._otel.otlp_json import Reading
from bitexact._otel.spans import Span
from bitexact_collector.otlp.lines import Root, Target, call_lines, end_line, rejection_line

RUN_ATTRIBUTE = "bitexact.run_id"

_REMEMBERED_SPANS = 16_384
_REMEMBERED_TRACES = 16_384
_REMEMBERED_RUNS_OF_A_TRACE = 8

_BAD_RUN = f"{RUN_ATTRIBUTE} is neither a run id nor <id>/<exec>, and was ignored"
_BAD_IDS = "a span needs a trace id of 16 bytes and a span id of 8, neither all zero"


@dataclass
class _Trace:
    root: Root | None = None
    # The runs that its spans name without an execution, in order.
    named: dict[Target, None] = field(default_factory=dict)

    def after(self, earlier: "_Trace | None") -> "_Trace":
        if earlier is None:
            return self
        return _Trace(self.root or earlier.root, earlier.named | self.named)


@dataclass
class Translation:
    events: bytes = b""
    rejected: int = 0
    warnings: dict[str, None] = field(default_factory=dict)
    # What to remember, once the events are spooled.
    calls: list[tuple[str, SpanCall]] = field(default_factory=list)
    traces: defaultdict[str, _Trace] = field(default_factory=lambda: defaultdict(_Trace))


class Traces:
    """Remembers the latest traces, since a trace's spans come in many requests and any order."""

    def __init__(self) -> None:
        self._recorded = Recorded(_REMEMBERED_SPANS)
        self._traces: OrderedDict[str, _Trace] = OrderedDict()

    def translate(self, reading: Reading) -> Translation:
        done = Translation(rejected=reading.unreadable)
        if reading.problem:
            done.warnings[f"the body {reading.problem}"] = None
        lines: list[bytes] = []
        calls: list[tuple[SpanCall, Target | None]] = []
        for span in reading.spans:
            call, named = call_in(span), _named_run(span, done)
            if not (span.trace_id and span.span_id):
                done.rejected += 1
                done.warnings[_BAD_IDS] = None
                if call and (target := named or (span.trace_id and Target.of_trace(span.trace_id))):
                    lines.append(rejection_line(target, call))
            elif call or span.parent_id is None:
                trace = done.traces[span.trace_id]
                if span.parent_id is None:
                    trace.root = Root(span.span_id, span.in_error)
                if named and named.exec is None:
                    trace.named[named] = None
                if call:
                    calls.append((call, named))
        for target, group in _by_run(calls).items():
            for call in self._recorded.sift(group, run := f"{target.run}/{target.exec}"):
                done.calls.append((run, call._replace(fields=dict.fromkeys(call.fields))))
                if not call.is_redundant:
                    lines += call_lines(target, call)
        done.events = b"".join([*lines, *self._ends(done)])
        return done

    def note(self, spooled: Translation) -> None:
        for run, call in spooled.calls:
            self._recorded.note(call, run)
        for trace_id, news in spooled.traces.items():
            trace = news.after(self._traces.get(trace_id))
            trace.named = dict.fromkeys(list(trace.named)[-_REMEMBERED_RUNS_OF_A_TRACE:])
            remember(self._traces, trace_id, trace, _REMEMBERED_TRACES)

    def _ends(self, done: Translation) -> Iterator[bytes]:
        """A root that came first is stated again, since then there was no run for it to end."""
        for trace_id, news in done.traces.items():
            trace = news.after(self._traces.get(trace_id))
            if trace.root:
                # Another collector may have had the calls, so the trace's own run is always tried.
                for target in (Target.of_trace(trace_id), *trace.named):
                    yield end_line(target, trace_id, trace.root)


def _named_run(span: Span, done: Translation) -> Target | None:
    for attributes in (span.attributes, span.resource):
        stated = attributes.get(RUN_ATTRIBUTE)
        if stated is None or stated == "":  # Which is the `ref` of a run that does not record.
            continue
        name = str(stated).strip() if type(stated) in (str, int) else ""
        if is_run_id(name) or is_run_ref(name):
            return Target(*name.split("/"))
        done.warnings[_BAD_RUN] = None
    return None


def _by_run(calls: list[tuple[SpanCall, Target | None]]) -> dict[Target, list[SpanCall]]:
    runs = defaultdict(list)
    for call, named in calls:
        assert call.trace_id
        runs[named or Target.of_trace(call.trace_id)].append(call)
    return runs
