"""The three ways in which a framework's OpenTelemetry spans reach a run."""

import os
from base64 import b64decode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from google.protobuf.json_format import MessageToDict
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import (  # type: ignore[import-not-found, unused-ignore]
    encode_spans,
)
from opentelemetry.exporter.otlp.proto.http.trace_exporter import (  # type: ignore[import-not-found, unused-ignore]
    OTLPSpanExporter,
)
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import bitexact
from bench.agents.capture import Capture

# Instrumentations leave content off their spans until they are asked for it.
_CONTENT_ON = {
    "ANTHROPIC_OPEN_TELEMETRY": "true",
    "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE": "content",
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY",
}


@contextmanager
def traced(capture: Capture, run: bitexact.Run) -> Iterator[None]:
    """Set up the process's tracer provider, which most frameworks use."""
    with span_processors(capture, run) as (processors, resource):
        if processors:
            os.environ.update(_CONTENT_ON)
            provider = TracerProvider(resource=resource)
            for processor in processors:
                provider.add_span_processor(processor)
            trace.set_tracer_provider(provider)
        yield


@contextmanager
def span_processors(
    capture: Capture, run: bitexact.Run
) -> Iterator[tuple[list[SpanProcessor], Resource]]:
    processors: list[SpanProcessor] = []
    attributes = {}
    finished = InMemorySpanExporter()
    if capture.uses("otel_span_processor"):
        processors.append(bitexact.otel_span_processor())
    if capture.uses("record_otel_spans"):
        processors.append(SimpleSpanProcessor(finished))
    if capture.uses("otlp"):  # OTEL_EXPORTER_OTLP_ENDPOINT names the collector.
        processors.append(SimpleSpanProcessor(OTLPSpanExporter()))
        attributes["bitexact.run_id"] = run.ref
    yield processors, Resource.create(attributes)
    if capture.uses("record_otel_spans"):
        bitexact.record_otel_spans(run, _as_otlp_json(finished.get_finished_spans()))


def _as_otlp_json(spans: Sequence[ReadableSpan]) -> dict[str, Any]:
    """OTLP/JSON is protobuf's JSON, except that enums are numbers and ids are hex."""
    document = MessageToDict(encode_spans(spans), use_integers_for_enums=True)
    for resource in document.get("resourceSpans", ()):
        for scope in resource["scopeSpans"]:
            for span in scope["spans"]:
                for name in span.keys() & {"traceId", "spanId", "parentSpanId"}:
                    span[name] = b64decode(span[name]).hex()
    return document
