"""Reading JSON-RPC messages as leniently as a peer might. No I/O."""

import json
import re
from typing import Any

from bitexact._mcp import entries
from bitexact._mcp.entries import RUN_KEY, Entry
from bitexact._values import Oversize, encode
from bitexact_cli.mcp_proxy.framing import Edges, Frame

Message = dict[str, Any]

TOOL_CALL = "tools/call"
CANCEL = "notifications/cancelled"

_INTERNAL_ERROR = -32603
_STRING = r'"(?:[^"\\]|\\.)*"'
_MEMBER = rf"\s*{_STRING}\s*:\s*(?:{_STRING}|[-+.\w]{{1,64}})\s*"
_START = re.compile(rf'\s*\{{((?:{_MEMBER},)*)\s*"(params|result|error)"\s*:(.*)', re.DOTALL)
_END = re.compile(rf"((?:,{_MEMBER})*)\}}\s*$")
_LEADING = re.compile(rf"\s*\{{((?:{_MEMBER},)*)")
_RUN = re.compile(rf'"{RUN_KEY}"\s*:\s*"([^"]*)"')


def messages_in(frame: Frame) -> list[Message] | None:
    """Return a message, or those of a batch. None means that the frame cannot be read."""
    if isinstance(frame, Edges):
        return _outline(frame)
    try:
        parsed = json.loads(frame.decode("utf-8-sig", "replace"), strict=False)
    except json.JSONDecodeError:
        return None
    except (RecursionError, ValueError):  # It is JSON, but too deep or with too long a number.
        return _outline(Edges.of(frame))
    batch = parsed if isinstance(parsed, list) else [parsed]
    return [message for message in batch if isinstance(message, dict)]


def mentions_a_call(frame: Frame) -> bool:
    text = frame.head + frame.tail if isinstance(frame, Edges) else frame
    return f'"{TOOL_CALL}"'.encode() in text


def asked_in(params: object) -> Entry:
    args = member(params, "arguments")
    return entries.asked(
        member(params, "name"),
        args if isinstance(args, Oversize) else encode({} if args is None else args),
        member(params, "inputResponses"),
        member(params, "requestState"),
    )


def id_of(value: object) -> str | int | float | None:
    """JSON-RPC tells 1 from "1", as a dict does. It has no id `true`, which a dict takes for 1."""
    return value if isinstance(value, str | int | float) and not isinstance(value, bool) else None


def member(value: object, *path: str) -> Any:
    """Return what lies at a path of names, or None."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def refusal(request_id: object, problem: str) -> Message:
    error = {"code": _INTERNAL_ERROR, "message": f"BitExact: {problem}"}
    return {"jsonrpc": "2.0", "id": request_id, "error": error}


def _outline(edges: Edges) -> list[Message] | None:
    """The small members on either side of the large one, whose content becomes an Oversize."""
    head, tail = edges.head.decode(errors="replace"), edges.tail.decode(errors="replace")
    start, end = _START.match(head), _END.search(tail)
    if start is None or end is None:
        return None
    try:
        message = _members(start[1]) | _members(end[1]) | {start[2]: edges.whole}
        if start[2] == "params":
            leading, run = _LEADING.match(start[3]), _RUN.search(head + tail)
            message["params"] = _members(leading[1] if leading else "") | {
                "arguments": edges.whole,
                "_meta": {RUN_KEY: run and run[1]},
            }
    except ValueError:
        return None
    return [message]


def _members(text: str) -> Message:
    members: Message = json.loads(f"{{{text.strip(',')}}}")
    return members
