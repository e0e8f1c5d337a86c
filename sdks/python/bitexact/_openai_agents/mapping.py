"""What the spans of the OpenAI Agents SDK say, as reports. No I/O, and no import of the SDK."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from bitexact import _reports as reports
from bitexact._governance import ABSENT
from bitexact._openai_agents.runner import Fate, ToolRun
from bitexact._reports import Report
from bitexact._secrets import scrub
from bitexact._sightings import MODEL, TOOL, Call

NAME = "openai-agents"

# The kind of entry that each type of span makes. The other types are structure.
KINDS = {
    "function": "tool_call",
    "generation": "model",
    "response": "model",
    "guardrail": "policy_check",
    "handoff": "context",
}
CONTENT = ("args", "result", "request", "response", "error")

# The SDK's stand-in for the id of a chat completion.
_MADE_UP_ID = "__fake_id__"


def ids(span: Any) -> dict[str, object]:
    return {
        "openai_agents_trace_id": span.trace_id,
        "openai_agents_span_id": span.span_id,
        "openai_agents_parent_span_id": span.parent_id,
    }


def as_call(span: Any, since_ns: int) -> Call | None:
    data = span.span_data
    if data.type == "function":
        return Call(TOOL, since_ns, names=(data.name,))
    return Call(MODEL, since_ns) if KINDS[data.type] == "model" else None


def function(
    span: Any, since_ns: int, raised: BaseException | None, run: ToolRun, call_id: str | None
) -> Report | None:
    data, error = span.span_data, _error(span, raised)
    if run.fate is Fate.NEVER_RAN:
        return None
    if run.fate is Fate.BLOCKED:
        detail = {"tool_name": data.name, "call_id": call_id}
        return reports.policy_check(f"{NAME}:tool_input_guardrail", "fail", detail)
    if run.fate is Fate.UNKNOWN and call_id and data.output is None and error is ABSENT:
        raise LookupError("the span does not tell whether its tool was held or returned None")
    args = _arguments(data.input)
    # A run whose tracing leaves content out gives neither, and None is then not the result.
    has_result = data.output is not None or (args is not ABSENT and error is ABSENT)
    call = Call(TOOL, since_ns, names=(data.name, *run.names), args=args)
    return reports.tool_call(
        data.name,
        args,
        data.output if has_result else ABSENT,
        error,
        call=call,
        tool_call_id=call_id,
        mcp_server=(data.mcp_data or {}).get("server"),
    )


def generation(span: Any, since_ns: int, raised: BaseException | None) -> Report:
    data = span.span_data
    # `base_url` may be the run's own, whose path is a secret.
    settings = {k: v for k, v in (data.model_config or {}).items() if k != "base_url"}
    request = {"messages": data.input, "tools": getattr(data, "tools", None), **settings}
    last = data.output[-1] if data.output else None
    response_id = last.get("id") if isinstance(last, Mapping) and "output" in last else None
    return _model(
        span,
        Call(MODEL, since_ns, response_id=None if response_id == _MADE_UP_ID else response_id),
        raised,
        # Adapters for other providers say which they are. OpenAI's client does not.
        settings.get("provider") or (None if "model_impl" in settings else "openai"),
        data.model,
        ABSENT if data.input is None else {k: v for k, v in request.items() if v is not None},
        ABSENT if data.output is None else data.output,
    )


def response(span: Any, since_ns: int, raised: BaseException | None) -> Report:
    data = span.span_data
    answer = data.response
    return _model(
        span,
        Call(MODEL, since_ns, response_id=getattr(answer, "id", None)),
        raised,
        "openai",
        getattr(answer, "model", None),
        ABSENT if data.input is None else {"input": data.input},
        ABSENT if answer is None else _without_credentials(answer),
    )


def guardrail(span: Any, raised: BaseException | None) -> Report:
    """The span of one that raised, or was cancelled, says only that it was not triggered."""
    check = f"{NAME}:{span.span_data.name}"
    if span.span_data.triggered:
        return reports.policy_check(check, "fail")
    if raised is None:
        return reports.policy_check(check, "pass" if span.error is None else "error")
    outcome = "error" if isinstance(raised, Exception) else "unknown"
    return reports.policy_check(check, outcome, {"exception": type(raised).__name__})


def handoff(span: Any) -> Report:
    data = span.span_data
    value = {"from_agent": data.from_agent, "to_agent": data.to_agent}
    return reports.context("handoff", value, status="ok" if data.to_agent else "error")


def _model(
    span: Any,
    call: Call,
    raised: BaseException | None,
    provider: str | None,
    name: str | None,
    request: object,
    answer: object,
) -> Report:
    stated = answer.get("usage") if isinstance(answer, dict) else None
    usage = span.span_data.usage or stated or {}
    # A consumer may close a stream at its last event, when nothing is missing.
    is_whole = isinstance(raised, GeneratorExit) and (bool(usage) or answer is not ABSENT)
    error = _error(span, None if is_whole else raised)
    cache = usage.get("input_tokens_details") or {}
    tokens = {
        **usage,
        "cache_read_tokens": cache.get("cached_tokens"),
        "cache_write_tokens": cache.get("cache_write_tokens"),
        "reasoning_tokens": (usage.get("output_tokens_details") or {}).get("reasoning_tokens"),
    }
    if not usage.get("input_tokens") and not usage.get("output_tokens"):
        tokens = {}  # The SDK writes zeros where the provider gave no counts.
    call = call._replace(failed=error is not ABSENT)
    return reports.model(provider, name, request, answer, error, tokens=tokens, call=call)


def _without_credentials(answer: Any) -> object:
    """A response repeats the request's tools, and a hosted MCP tool holds its server's token."""
    plain = answer.model_dump(mode="json", exclude_unset=True, warnings=False)
    for tool in plain.get("tools") or ():
        for name in ("authorization", "headers"):
            if tool.get(name):
                tool[name] = "REDACTED"
    return plain


def _arguments(text: Any) -> object:
    if text is None:
        return ABSENT
    try:
        return json.loads(text or "{}")
    except (TypeError, ValueError, RecursionError):  # What the model wrote is still the evidence.
        return text


def _error(span: Any, raised: BaseException | None) -> object:
    if span.error is None:
        return ABSENT if raised is None else raised
    cause = (span.error.get("data") or {}).get("error")
    message = ": ".join(str(part) for part in (span.error.get("message"), cause) if part)
    return {"type": type(raised).__name__ if raised else "SpanError", "message": scrub(message)}
