"""`otel_span_processor` on OpenTelemetry's real SDK."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind

import bitexact
from tests.support.spans import calls_in, request, tool

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 11}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "lookup"}
MCP = {"attributes": {"mcp.method.name": "tools/call"}, "kind": SpanKind.CLIENT}


def tracer_with(*processors):
    provider = TracerProvider(shutdown_on_exit=False)
    for processor in processors:
        provider.add_span_processor(processor)
    return provider.get_tracer("test")


@pytest.fixture
def span():
    return tracer_with(bitexact.otel_span_processor()).start_as_current_span


@bitexact.record_tool
def lookup(applicant):
    return 712


def test_it_records_genai_spans_and_the_next_processor_gets_each_unchanged(collector):
    processor, before, after = bitexact.otel_span_processor(), [], InMemorySpanExporter()

    class Witness(SpanProcessor):
        def on_end(self, span):
            before.append(span.to_json())

    span = tracer_with(Witness(), processor, SimpleSpanProcessor(after)).start_as_current_span
    with bitexact.run("claim"), span("decide") as root, suppress(KeyError):
        span("chat", attributes=CHAT | {"gen_ai.response.finish_reasons": ["stop"]})(lambda: 0)()
        with span("tool", attributes=TOOL):
            raise KeyError("ada")

    assert isinstance(processor, SpanProcessor)
    assert [ended.to_json() for ended in after.get_finished_spans()] == before
    assert collector.kinds() == ["run_meta", "model", "tool_call", "run_end"]
    failed = collector.only("tool_call")
    assert failed["fields"] == {"error": {"type": "KeyError", "message": "'ada'"}}
    assert failed["meta"]["otel_trace_id"] == f"{root.context.trace_id:032x}"
    assert failed["meta"]["otel_parent_span_id"] == f"{root.context.span_id:016x}"


def test_a_span_outside_any_run_is_ignored_or_declared_unless_the_run_is_bound(collector, span):
    def on_another_thread(start):
        thread = threading.Thread(target=start("chat gpt-4o", attributes=CHAT)(lambda: 0))
        thread.start()
        thread.join()

    on_another_thread(span)
    with bitexact.run("claim") as run:
        on_another_thread(span)
        on_another_thread(tracer_with(bitexact.otel_span_processor(run=run)).start_as_current_span)

    assert collector.kinds() == ["run_meta", "gap", "model", "run_end"]
    assert collector.gaps() == [("run_context_lost", "otel:model:chat gpt-4o")]


def test_a_span_is_recorded_once_whoever_hands_it_over(collector):
    tracer = tracer_with(bitexact.otel_span_processor(), bitexact.otel_span_processor())
    with bitexact.run("claim") as run:
        with tracer.start_as_current_span("tool", attributes=TOOL) as ended:
            ids = {"traceId": f"{ended.context.trace_id:x}", "spanId": f"{ended.context.span_id:x}"}
        bitexact.record_otel_spans(run, request(tool(**ids)))

    assert calls_in(collector.events()) == ["lookup"]


def test_each_observed_call_cancels_one_span_among_repeated_and_parallel_ones(collector, span):
    def call(applicant):
        stated = {"gen_ai.tool.call.arguments": f'{{"applicant": "{applicant}"}}'}
        with span("tool", attributes=TOOL | stated):
            together.wait(30)
            if applicant != "unwrapped":
                lookup(applicant)
            together.wait(30)

    applicants = ["ada", "ada", "unwrapped", "bob"]
    together = threading.Barrier(len(applicants))
    with bitexact.run("claim"), ThreadPoolExecutor(len(applicants)) as pool:
        list(pool.map(bitexact.propagate(call), applicants * 2))

    seen = [(e["fields"]["args"]["applicant"], e["prov"]) for e in collector.events("tool_call")]
    expected = [(a, "asserted" if a == "unwrapped" else "observed") for a in applicants * 2]
    assert sorted(seen) == sorted(expected)


def test_nested_spans_of_one_call_are_joined_and_a_run_that_ends_first_keeps_it(collector, span):
    with bitexact.run("claim"):
        outer = span("framework", attributes=CHAT | {"gen_ai.input.messages": "[]"})
        with outer, span("client", attributes=CHAT | {"gen_ai.provider.name": "anthropic"}):
            pass
    with (
        span("framework", attributes=CHAT),
        bitexact.run("inside"),
        span("client", attributes=CHAT),
    ):
        pass

    joined, kept = collector.events("model")
    assert joined["meta"]["provider"] == "anthropic"
    assert joined["fields"] == {"request": {"messages": []}}
    assert (kept["run"], collector.gaps()) == ("inside", [])


def test_an_mcp_span_inside_a_wrapper_of_the_same_tool_adds_nothing(collector, span):
    def forward():
        with span("tools/call lookup", **MCP):
            pass

    with bitexact.run("claim"):
        bitexact.record_tool(forward, name="decide")()
    with bitexact.run("claim"):
        for _ in range(2):
            bitexact.record_tool(forward, name="lookup")()

    decide, inside, *forwarded = collector.events("tool_call")
    assert (inside["meta"]["tool"], inside["within"]) == ("lookup", decide["frame"])
    assert [entry["prov"] for entry in forwarded] == ["observed"] * 2


def test_a_failure_of_ours_is_a_gap_and_in_strict_mode_raises_even_if_swallowed(
    collector, span, monkeypatch
):
    collector.expects_own_failures = True
    monkeypatch.setattr("bitexact._otel.processor.call_in", lambda _: 1 / 0)
    work = span("chat gpt-4o", attributes=CHAT)(lambda: "answer")
    with bitexact.run("claim"):
        assert work() == "answer"
    assert collector.gaps() == [("unclassified", "otel:model:chat gpt-4o")]

    monkeypatch.setenv("BITEXACT_FAILURE_MODE", "strict")
    with pytest.raises(bitexact.CaptureGap), bitexact.run("claim"):  # noqa: SIM117
        with pytest.raises(bitexact.CaptureGap, match="otel:model:chat gpt-4o"):
            work()
