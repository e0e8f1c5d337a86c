"""One entry in the terms of OpenTelemetry's GenAI conventions. No I/O."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from bitexact_protocol import kinds
from bitexact_protocol.header import Header
from bitexact_viewer_api.otel.messages import input_messages, output_messages, system_instructions

_INTERNAL, _CLIENT = 1, 3
_UNKNOWN_ERROR = "_OTHER"

_MODEL_META = {
    "gen_ai.provider.name": "provider",
    "gen_ai.request.model": "model",
    "gen_ai.response.model": "response_model",
    "gen_ai.response.id": "response_id",
    "gen_ai.usage.input_tokens": "input_tokens",
    "gen_ai.usage.output_tokens": "output_tokens",
    "gen_ai.usage.cache_read.input_tokens": "cache_read_tokens",
    "gen_ai.usage.cache_creation.input_tokens": "cache_write_tokens",
    "gen_ai.usage.reasoning.output_tokens": "reasoning_tokens",
    "http.response.status_code": "http_status",
}
_MCP_META = {
    "server.address": "server",
    "mcp.session.id": "session",
    "jsonrpc.request.id": "request_id",
    "mcp.protocol.version": "protocol_version",
}
# What a call's stated operation, or else its URL, holds if it is not a chat.
_OPERATIONS = {
    "embed": "embeddings",
    "generate_content": "generate_content",
    "generatecontent": "generate_content",
    "chat": "chat",
    "completion": "text_completion",
}
# Any other request through a proxy, such as a listing of models, calls no model.
_POST = (None, "POST")
_NAMING_META = ("cause", "check", "name", "decision")


class Shape(NamedTuple):
    name: str
    attributes: dict[str, Any]
    kind: int = _INTERNAL
    # The status message of a span that failed.
    error: str | None = None


def shape_of(header: Header, values: Mapping[str, str]) -> Shape:
    """`values` has the JSON text of each field that is open. Only a call's content is shown."""
    meta = header.meta
    if header.kind == "tool_call":
        shape = _tool_call(meta, values)
    elif header.kind == "model" or (header.kind == "http_call" and meta.get("method") in _POST):
        shape = _model_call(meta, values)
    elif header.kind == "context" and meta.get("name") == "retrieval":
        shape = _retrieval(values)
    else:
        detail = next((f" {meta[name]}" for name in _NAMING_META if name in meta), "")
        shape = Shape(header.kind + detail, {f"bitexact.meta.{k}": v for k, v in meta.items()})
        if header.kind == kinds.GAP:
            return shape._replace(error="evidence is missing here")
    shape.attributes["bitexact.source_trace_id"] = meta.get("otel_trace_id")
    shape.attributes["bitexact.source_span_id"] = meta.get("otel_span_id")
    shape.attributes["bitexact.status"] = status = meta.get("status")
    if status in (None, "ok"):
        return shape
    error = _object(_parsed(values.get("error")))
    otherwise = _UNKNOWN_ERROR if status == "error" else status
    shape.attributes["error.type"] = str(error.get("type") or otherwise)
    return shape._replace(error=str(error.get("message") or ""))


def _tool_call(meta: Mapping[str, Any], values: Mapping[str, str]) -> Shape:
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": meta.get("tool"),
        "gen_ai.tool.call.id": meta.get("tool_call_id"),
        "bitexact.unfinished": meta.get("unfinished"),
        "gen_ai.tool.call.arguments": _as_attribute(values.get("args")),
        "gen_ai.tool.call.result": _as_attribute(values.get("result")),
    }
    if isinstance(mcp := meta.get("mcp"), dict):
        attributes["mcp.method.name"] = "tools/call"
        attributes |= {key: str(mcp[name]) for key, name in _MCP_META.items() if name in mcp}
    return Shape(f"execute_tool {meta.get('tool', '')}".strip(), attributes)


def _model_call(meta: Mapping[str, Any], values: Mapping[str, str]) -> Shape:
    clue = str(meta.get("operation") or values.get("url", "").partition("?")[0]).lower()
    operation = next((name for part, name in _OPERATIONS.items() if part in clue), "chat")
    request, response = _body(values.get("request")), _body(values.get("response"))
    attributes = {
        "gen_ai.operation.name": operation,
        **{key: meta.get(name) for key, name in _MODEL_META.items()},
        "gen_ai.system_instructions": _as_json(system_instructions(request)),
        "gen_ai.input.messages": _as_json(input_messages(request)),
        "gen_ai.output.messages": _as_json(output_messages(response)),
        # The conventions have no place for a body as it was recorded; OpenInference's do.
        "input.value": _as_attribute(values.get("request")),
        "output.value": _as_attribute(values.get("response")),
    }
    return Shape(f"{operation} {meta.get('model', '')}".strip(), attributes, _CLIENT)


def _retrieval(values: Mapping[str, str]) -> Shape:
    value = _object(_parsed(values.get("value")))
    attributes = {"gen_ai.operation.name": "retrieval"}
    if value.keys() <= {"query", "documents"} and value:
        content = {
            "gen_ai.retrieval.query.text": value.get("query"),
            "gen_ai.retrieval.documents": value.get("documents"),
        }
    else:
        content = {"output.value": _as_attribute(values.get("value"))}
    return Shape("retrieval", attributes | content)


def _parsed(text: str | None) -> object:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError):
        return None


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _body(text: str | None) -> dict[str, Any]:
    """A proxy records a body as text, and a framework as an object."""
    value = _parsed(text)
    return _object(_parsed(value) if isinstance(value, str) else value)


def _as_attribute(text: str | None) -> object:
    """A string, number or boolean as itself, and anything else as its JSON text."""
    value = None if text is None or text.startswith(("{", "[")) else _parsed(text)
    return value if isinstance(value, (str, int, float)) else text


def _as_json(items: list[Any]) -> str | None:
    try:
        return json.dumps(items, ensure_ascii=False, allow_nan=False) if items else None
    except (ValueError, RecursionError):
        return None
