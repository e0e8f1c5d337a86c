"""What LangChain's callbacks say, as reports. No I/O, and no import of LangChain."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from bitexact import _reports as reports
from bitexact._describe import message_of
from bitexact._framework_types import command_in, describe_interrupts, interrupts_in, is_injected
from bitexact._governance import ABSENT
from bitexact._reports import Report
from bitexact._sightings import TOOL, Call

# In a tool's metadata: the other names under which its calls are observed.
RECORDED_AS = "bitexact_recorded_as"

# A model's other parameters are whatever its class chose to show, headers and keys included.
_SETTINGS = (
    "frequency_penalty",
    "max_completion_tokens",
    "max_output_tokens",
    "max_tokens",
    "n",
    "parallel_tool_calls",
    "presence_penalty",
    "previous_response_id",
    "reasoning",
    "reasoning_effort",
    "response_format",
    "seed",
    "stop",
    "stream",
    "temperature",
    "thinking",
    "tool_choice",
    "tools",
    "top_k",
    "top_p",
)


class Node(NamedTuple):
    """One of LangChain's runs: where it lies in the trajectory, and what it was asked."""

    run_id: object
    parent_run_id: object
    trace_id: object
    # The run of the tool that it happens inside, as a sub-agent does.
    tool_run_id: object
    metadata: Mapping[str, Any]
    name: str | None = None
    asked: object = ABSENT
    tool_call_id: str | None = None
    # When the first piece of a model's stream came.
    answered_ns: int | None = None

    def ids(self) -> dict[str, Any]:
        return {
            "langchain_run_id": self.run_id,
            "langchain_parent_run_id": self.parent_run_id,
            "langchain_trace_id": self.trace_id,
            "langchain_tool_run_id": self.tool_run_id,
            "langgraph_node": self.metadata.get("langgraph_node"),
            "langgraph_step": self.metadata.get("langgraph_step"),
            "tool_call_id": self.tool_call_id,
        }


def chat_request(conversations: list[list[Any]], params: Mapping[str, Any]) -> dict[str, object]:
    messages = [_message(message) for conversation in conversations for message in conversation]
    return {"messages": messages, **_settings(params)}


def completion_request(prompts: list[str], params: Mapping[str, Any]) -> dict[str, object]:
    return {"prompts": list(prompts), **_settings(params)}


def model(node: Node, result: Any, error: object, call: Call) -> Report:
    """`result` is an LLMResult. Beside an error it holds as much of a stream as had come."""
    generations = [one for many in getattr(result, "generations", ()) for one in many]
    messages = [one.message for one in generations if hasattr(one, "message")]
    output = getattr(result, "llm_output", None) or {}
    stated = {**(messages[0].response_metadata if messages else {}), **output}
    has_response = error is ABSENT or any(one.text for one in generations)
    response = [_message(one.message) if messages else _text(one) for one in generations]
    # Only an id that is stated as the response's. A message's own may be LangChain's.
    response_id = found if isinstance(found := stated.get("id"), str) else None
    return reports.model(
        node.metadata.get("ls_provider"),
        node.metadata.get("ls_model_name") or node.name or stated.get("model_name"),
        node.asked,
        {"generations": response} if has_response else ABSENT,
        error,
        tokens=_tokens(messages, output),
        call=call._replace(response_id=response_id, failed=error is not ABSENT),
        **node.ids(),
    )


def tool_arguments(text: str, inputs: Mapping[str, object] | None) -> object:
    if inputs is None:
        return {"input": text}
    return _snapshot({name: held for name, held in inputs.items() if not is_injected(type(held))})


def tool_as_call(node: Node, since_ns: int) -> Call:
    names = (node.name or "", *node.metadata.get(RECORDED_AS, ()))
    return Call(TOOL, since_ns, names=names, args=node.asked)


def tool_result(node: Node, output: Any, call: Call) -> Report:
    result, error = output, ABSENT
    if getattr(output, "type", None) == "tool" and hasattr(output, "tool_call_id"):
        artifact = output.artifact
        result = output.content if artifact is None else [output.content, artifact]
        if output.status == "error":  # The tool's error handler answered in its place.
            result, error = ABSENT, {"type": "ToolError", "message": output.content}
    return reports.tool_call(node.name or "", node.asked, result, error, call=call, **node.ids())


def tool_error(node: Node, error: BaseException, call: Call) -> Report:
    if (interrupts := interrupts_in(error)) is not None:
        paused = interrupt(node, interrupts, tool=node.name)
        return paused._replace(fields={"args": node.asked, **paused.fields}, call=call)
    if (command := command_in(error)) is not None:
        return tool_result(node, command, call)
    return reports.tool_call(node.name or "", node.asked, error=error, call=call, **node.ids())


def interrupt(node: Node, interrupts: list[Any], **meta: object) -> Report:
    return reports.context("interrupt", describe_interrupts(interrupts), **meta, **node.ids())


def retrieval(node: Node, documents: list[Any], error: BaseException | None) -> Report:
    value: dict[str, object] = {"query": node.asked}
    if error is None:
        value["documents"] = [_document(document) for document in documents]
    else:
        value["error"] = {"type": type(error).__name__, "message": message_of(error)}
    status = "ok" if error is None else "error"
    return reports.context("retrieval", value, retriever=node.name, status=status, **node.ids())


def langsmith_link(node: Node, project: str) -> Report:
    value = {"project": project, "trace_id": node.trace_id, "run_id": node.run_id}
    shown = {name: str(held) for name, held in value.items() if held is not None}
    return reports.context("langsmith", shown, **node.ids())


def _snapshot(value: Any, copies: dict[int, Any] | None = None) -> Any:
    """Copy the dicts and lists in a value, which the call may change before it ends."""
    copies = {} if copies is None else copies
    if id(value) in copies:
        return copies[id(value)]
    if type(value) is dict:
        members = copies[id(value)] = {}
        members.update({name: _snapshot(held, copies) for name, held in value.copy().items()})
        return members
    if type(value) is list:
        items = copies[id(value)] = []
        items.extend([_snapshot(item, copies) for item in value[:]])
        return items
    return value


def _settings(params: Mapping[str, Any]) -> dict[str, object]:
    return {name: params[name] for name in _SETTINGS if params.get(name) is not None}


def _message(message: Any) -> object:
    """Leave out what is empty, and the response's headers, which can hold cookies."""
    held = dict(vars(message))
    held["response_metadata"] = _without_headers(held.get("response_metadata"))
    return _snapshot({name: part for name, part in held.items() if part or name == "content"})


def _text(generation: Any) -> dict[str, object]:
    return {"text": generation.text, **_without_headers(generation.generation_info)}


def _without_headers(info: Mapping[str, object] | None) -> dict[str, object]:
    return {name: held for name, held in (info or {}).items() if name != "headers"}


def _document(document: Any) -> object:
    if not hasattr(document, "page_content"):
        return document
    return {"id": document.id, "page_content": document.page_content, "metadata": document.metadata}


def _tokens(messages: list[Any], output: Mapping[str, Any]) -> dict[str, object]:
    # With several choices, each message states the usage of the whole call.
    usage = getattr(messages[0], "usage_metadata", None) if messages else None
    if not usage:
        older = output.get("token_usage") or {}
        older = older if isinstance(older, Mapping) else vars(older)
        return {
            "input_tokens": older.get("prompt_tokens"),
            "output_tokens": older.get("completion_tokens"),
        }
    cache = usage.get("input_token_details") or {}
    return {
        **usage,
        "cache_read_tokens": cache.get("cache_read"),
        "cache_write_tokens": cache.get("cache_creation"),
        "reasoning_tokens": (usage.get("output_token_details") or {}).get("reasoning"),
    }
