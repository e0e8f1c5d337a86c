"""A recorded MCP call's answer in its wire form, for the proxy and the wrapper alike. No I/O."""

from __future__ import annotations

import json
from typing import Any

from bitexact._replay.errors import name_and_message
from bitexact._replay.player import Served
from bitexact._replay.rebuild import NotRebuilt, rebuild

RESULT_CLASSES = ("CallToolResult", "InputRequiredResult")
WAITS_IN_VAIN = "the agent waits for a call that it gave up on then"

# What a client makes of a server that leaves.
CONNECTION_CLOSED = {"code": -32000, "message": "Connection closed"}


def was_given_up(served: Served) -> bool:
    """Whether the caller stopped waiting, as it will have to again."""
    name, _ = name_and_message(served.fields.get("error"))
    has_left = served.meta.get("unanswered") in ("cancelled", "client_left")
    return has_left or name == "CancelledError" or served.meta.get("unfinished") is True


def error_of(served: Served) -> dict[str, Any] | None:
    """Return the JSON-RPC error, if the call ended in one. Raises NotRebuilt."""
    if served.meta.get("unanswered"):
        return CONNECTION_CLOSED
    error = _plain(served.fields.get("error"))
    if not (isinstance(error, dict) and "code" in error):
        return None
    return {name: error[name] for name in ("code", "message", "data") if name in error}


def result_of(served: Served) -> Any:
    """Raises NotRebuilt unless the entry holds a result as it crossed the wire."""
    meta, fields = served.meta, served.fields
    if "result" not in fields:
        raise NotRebuilt("it ended in neither a result nor a JSON-RPC error")
    is_a_sessions = meta.get("result_class") in RESULT_CLASSES and "result_types" not in fields
    if not (is_a_sessions or "mcp" in meta):
        raise NotRebuilt("its result is a function's or an extension's, and not MCP's own")
    return _plain(fields["result"])


def _plain(recorded: object) -> Any:
    value = rebuild(recorded, None, {})
    try:
        json.dumps(value)
    except (TypeError, ValueError, RecursionError):
        raise NotRebuilt("its answer is not JSON") from None
    return value
