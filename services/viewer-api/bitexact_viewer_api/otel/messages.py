"""The messages in a recorded body, as the GenAI conventions' `{role, parts}`. No I/O.

It reads that form itself, and the JSON of OpenAI (chat and Responses), Anthropic, Gemini and
Bedrock Converse. What it does not know it leaves out, since the body is exported whole as well.
"""

from typing import Any

Json = dict[str, Any]

_ROLES = {"model": "assistant"}


def system_instructions(request: Json) -> list[Json]:
    said = _first(request, "system_instructions", "system", "instructions", "systemInstruction")
    return _parts(said.get("parts") if isinstance(said, dict) else said)


def input_messages(request: Json) -> list[Json]:
    said = _first(request, "messages", "contents", "input")
    if isinstance(said, str):
        return [{"role": "user", "parts": _parts(said)}]
    return [message for item in _objects(said) if (message := _message(item, "user"))["parts"]]


def output_messages(response: Json) -> list[Json]:
    listed = _first(response, "messages", "choices", "candidates", "output")
    messages = []
    for answer in _objects(listed) or [response]:
        inner = _first(answer, "message", "content")
        message = _message(inner if isinstance(inner, dict) else answer, "assistant")
        reason = _first(answer, "finish_reason", "finishReason") or _first(
            response, "stop_reason", "stopReason"
        )
        if message["parts"]:
            messages.append(message | {"finish_reason": str(reason or "unknown")})
    return messages


def _message(item: Json, usual_role: str) -> Json:
    role = str(item.get("role") or usual_role)
    if item.get("type") == "function_call":
        role, parts = "assistant", [_call(item)]
    elif item.get("type") == "function_call_output" or "tool_call_id" in item:
        role, parts = "tool", [_result(item)]
    else:
        parts = _parts(_first(item, "parts", "content"))
        for call in _objects(item.get("tool_calls")):
            call = next(iter(_objects(call.get("tool_call"))), call)
            parts.append(_call({**call, **next(iter(_objects(call.get("function"))), {})}))
    return {"role": _ROLES.get(role, role), "parts": parts}


def _parts(content: object) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "content": content}]
    return [part for block in _objects(content) if (part := _part(block))]


def _part(block: Json) -> Json | None:
    if isinstance(block.get("text"), str):
        return {"type": "text", "content": block["text"]}
    if block.get("type") == "tool_use":
        return _call(block)
    if block.get("type") == "tool_result":
        return _result(block)
    if isinstance(call := _first(block, "functionCall", "toolUse"), dict):
        return _call(call)
    if isinstance(result := _first(block, "functionResponse", "toolResult"), dict):
        return _result(result)
    return block if isinstance(block.get("type"), str) else None


def _call(call: Json) -> Json:
    return {
        "type": "tool_call",
        "id": _first(call, "call_id", "id", "toolUseId"),
        "name": str(call.get("name") or ""),
        "arguments": _first(call, "arguments", "input", "args"),
    }


def _result(result: Json) -> Json:
    return {
        "type": "tool_call_response",
        "id": _first(result, "tool_call_id", "call_id", "tool_use_id", "toolUseId", "id"),
        "response": _first(result, "output", "content", "response"),
    }


def _first(members: Json, *names: str) -> Any:
    return next((members[name] for name in names if members.get(name) is not None), None)


def _objects(value: object) -> list[Json]:
    return [item for item in (value if isinstance(value, list) else [value]) if type(item) is dict]
