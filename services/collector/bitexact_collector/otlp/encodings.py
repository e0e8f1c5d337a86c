"""OTLP's two encodings. A request is answered in the one that it came in. No I/O."""

from collections.abc import Iterable
from typing import Protocol

import msgspec
from google.protobuf.message import DecodeError
from google.protobuf.wrappers_pb2 import Int32Value
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from bitexact._otel.otlp_json import NotOtlp, Reading, read_otlp_json
from bitexact._otel.spans import (
    SPAN_ID_BYTES,
    STATUS_ERROR,
    TRACE_ID_BYTES,
    Attributes,
    Span,
    hex_id,
    role_of,
)

MAX_SPANS = 65_536


class TooManySpansError(Exception):
    pass


class Encoding(Protocol):
    media_type: str

    def read(self, body: bytes) -> Reading:
        """Raises NotOtlp or TooManySpansError."""

    def success(self, rejected: int, message: str) -> bytes:
        """With a message it is a partial success, or a warning if nothing was rejected."""

    def status(self, code: int, message: str) -> bytes:
        """A `google.rpc.Status`."""


class Json:
    media_type = "application/json"

    def read(self, body: bytes) -> Reading:
        reading = read_otlp_json(body or b"{}")
        if len(reading.spans) + reading.unreadable > MAX_SPANS:
            raise TooManySpansError
        return reading

    def success(self, rejected: int, message: str) -> bytes:
        partial = {"rejectedSpans": str(rejected), "errorMessage": message}
        return msgspec.json.encode({"partialSuccess": partial} if message else {})

    def status(self, code: int, message: str) -> bytes:
        return msgspec.json.encode({"code": code, "message": message})


class Protobuf:
    media_type = "application/x-protobuf"

    def read(self, body: bytes) -> Reading:
        try:
            groups = ExportTraceServiceRequest.FromString(body).resource_spans
        except DecodeError:
            raise NotOtlp("is not an ExportTraceServiceRequest in protobuf") from None
        if sum(len(scoped.spans) for group in groups for scoped in group.scope_spans) > MAX_SPANS:
            raise TooManySpansError
        spans = []
        for group in groups:
            resource = _attributes(group.resource.attributes)
            for scoped in group.scope_spans:
                spans += [_span(span, scoped.scope.name, resource) for span in scoped.spans]
        return Reading(spans)

    def success(self, rejected: int, message: str) -> bytes:
        partial = ExportTracePartialSuccess(rejected_spans=rejected, error_message=message)
        response = ExportTraceServiceResponse(partial_success=partial if message else None)
        return response.SerializeToString()

    def status(self, code: int, message: str) -> bytes:
        # Messages join by concatenation, and these two have a Status's fields 1 and 2. That
        # spares the services a dependency on all of Google's common types.
        parts = Int32Value(value=code), ExportTracePartialSuccess(error_message=message)
        return b"".join(part.SerializeToString() for part in parts)


ENCODINGS: dict[str, Encoding] = {
    Json.media_type: Json(),
    Protobuf.media_type: Protobuf(),
    "application/protobuf": Protobuf(),
}


def _span(span: trace_pb2.Span, scope: str, resource: Attributes) -> Span:
    return Span(
        trace_id=hex_id(span.trace_id, TRACE_ID_BYTES),
        span_id=hex_id(span.span_id, SPAN_ID_BYTES),
        parent_id=hex_id(span.parent_span_id, SPAN_ID_BYTES),
        name=span.name,
        role=role_of(span.kind),
        scope=scope,
        start_ns=span.start_time_unix_nano,
        end_ns=span.end_time_unix_nano,
        in_error=span.status.code == STATUS_ERROR,
        status_message=span.status.message,
        attributes=_attributes(span.attributes),
        events=[(event.name, _attributes(event.attributes)) for event in span.events],
        resource=resource,
    )


def _attributes(pairs: Iterable[KeyValue]) -> Attributes:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> object:
    match value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case name:
            return getattr(value, name)
