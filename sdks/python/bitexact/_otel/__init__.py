"""OpenTelemetry's GenAI spans as asserted entries. The collector shares the pure modules."""

from __future__ import annotations

from typing import Any

from bitexact._errors import BadArgument
from bitexact._otel.mapping import call_in
from bitexact._otel.otlp_json import NotOtlp, read_otlp_json
from bitexact._otel.span_reporter import SpanReporter
from bitexact._run import Run

__all__ = ["otel_span_processor", "record_otel_spans"]

_IMPORT = "record_otel_spans"


def otel_span_processor(run: Run | None = None, content: str | None = None) -> Any:
    """Return a `SpanProcessor` that records each GenAI span in the run where it ends, or in `run`.

    `content` is "keep" or "hash", and by default what BITEXACT_OTEL_CONTENT says.
    """
    from bitexact._otel.processor import Processor

    return Processor(SpanReporter(run, content))


def record_otel_spans(run: Run, otlp_json: object, content: str | None = None) -> None:
    """Record the GenAI spans of an OTLP/JSON document, parsed or not, in start-time order."""
    reporter = SpanReporter(run, content)
    problem = None
    with reporter.guard(_IMPORT):
        try:
            reading = read_otlp_json(otlp_json)
        except NotOtlp as error:
            problem = str(error)
        else:
            reporter.record(filter(None, map(call_in, reading.spans)))
            problem = reading.problem
    if problem:
        reporter.reject(BadArgument("otlp_json", otlp_json, problem), _IMPORT)
