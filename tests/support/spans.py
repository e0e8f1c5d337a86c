"""Spans in strict OTLP/JSON, and what the captured traces must import as."""

import base64
import itertools
import json
from secrets import token_hex

from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.vectors import public_vectors

TRACE = "5b8efff798038103d269b633813fc60c"
START_NS = 1_780_000_000 * 10**9

_moments = itertools.count(START_NS, 10**7)

# Each call in start-time order: a tool's name, or a model call's input and output tokens.
CAPTURED = {
    "opentelemetry-proto/trace.json": [],
    "agentevals/tempo_export_with_batches.json": [(2256, 13), "helm_list_releases", (2392, 116)],
    "agent-prism/rag_earnings_agent.json": ["retrieval", (629, 19)],
    "strands-evals/pydantic_ai_live_spans.json": [(588, 53), "get_weather", (663, 25)],
    "strands-evals/openai_agents_genai_live_spans.json": [
        (225, 23),
        "ask_research_specialist",
        (141, 17),
        "lookup_stock_price",
        (174, 18),
        (275, 24),
        "ask_math_specialist",
        (187, 20),
        "multiply_numbers",
        (217, 20),
        "multiply_numbers",
        (246, 98),
        (405, 33),
    ],
}


def captured(name):
    return (public_vectors("otel-genai") / name).read_bytes()


def calls_in(entries):
    """Entries or events in the form of CAPTURED."""
    return [
        meta.get("tool")
        or meta.get("name")
        or (meta.get("input_tokens"), meta.get("output_tokens"))
        for entry in entries
        if entry["kind"] in ("model", "http_call", "tool_call", "context")
        for meta in [entry["meta"]]
    ]


def pairs(attributes):
    return [{"key": key, "value": _any_value(value)} for key, value in attributes.items()]


def span(attributes=None, parent=None, events=(), **members):
    start = next(_moments)
    return {
        "traceId": parent["traceId"] if parent else TRACE,
        "spanId": token_hex(8),
        "parentSpanId": parent["spanId"] if parent else "",
        "name": "work",
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(start + 5 * 10**6),
        "attributes": pairs(attributes or {}),
        "events": [{"name": name, "attributes": pairs(stated)} for name, stated in events],
        **members,
    }


def chat(tokens=(11, 7), also=None, **members):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}
    if tokens:
        attributes["gen_ai.usage.input_tokens"], attributes["gen_ai.usage.output_tokens"] = tokens
    return span(attributes | (also or {}), **members)


def tool(name="lookup", also=None, **members):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    return span(attributes | (also or {}), **members)


def request(*spans, resource=None):
    scoped = {"scope": {"name": "test"}, "spans": list(spans)}
    group = {"resource": {"attributes": pairs(resource or {})}, "scopeSpans": [scoped]}
    return {"resourceSpans": [group]}


def spans_of(document):
    return [
        s for r in document["resourceSpans"] for scoped in r["scopeSpans"] for s in scoped["spans"]
    ]


def as_protobuf(document):
    """Parse strictly. OTLP/JSON differs from protobuf's own JSON in its hex ids alone."""
    document = json.loads(json.dumps(document))
    for stated in spans_of(document):
        for name in stated.keys() & {"traceId", "spanId", "parentSpanId"}:
            stated[name] = base64.b64encode(bytes.fromhex(stated[name])).decode()
    return json_format.ParseDict(document, ExportTraceServiceRequest())


def _any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [_any_value(item) for item in value]}}
    if type(value) is int:
        return {"intValue": str(value)}
    return {{str: "stringValue", bool: "boolValue", float: "doubleValue"}[type(value)]: value}
