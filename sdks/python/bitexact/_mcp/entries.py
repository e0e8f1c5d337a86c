"""An MCP tool call as a `tool_call` entry, the same whoever observed it. No I/O."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from bitexact import _events as events
from bitexact._values import Encoded, encode

VIA_MCP_PROXY = "mcp-proxy"

# The member of a request's `_meta` that names its run.
RUN_KEY = "bitexact/run_id"


class Entry(NamedTuple):
    """A call's entry, or the part of it that its request or its answer gives."""

    meta: Mapping[str, object]
    fields: Mapping[str, Encoded]

    def plus(self, other: Entry) -> Entry:
        return Entry({**self.meta, **other.meta}, {**self.fields, **other.fields})

    @property
    def sighted_as(self) -> str:
        """A call's later rounds go by another name, so that together they cancel one report."""
        return f"{self.meta['tool']}\n" if self.meta.get("continued") else str(self.meta["tool"])


def asked(tool: object, args: Encoded, input_responses: object, request_state: object) -> Entry:
    meta = {
        "tool": events.label(tool if isinstance(tool, str) else ""),
        "continued": input_responses is not None or request_state is not None or None,
    }
    if input_responses is None:
        return Entry(meta, {"args": args})
    return Entry(meta, {"args": args, "input_responses": encode(input_responses)})


def answered(result: object) -> Entry:
    """`result` is in its wire form."""
    members = result if isinstance(result, dict) else {}
    meta = {
        "status": "error" if members.get("isError") is True else "ok",
        "input_required": members.get("resultType") == "input_required" or None,
    }
    return Entry(meta, {"result": encode(result)})


def failed(kind: str, error: Mapping[str, object], **meta: object) -> Entry:
    """`error` has a `message`, and a JSON-RPC error's `code` and `data`."""
    kept = {name: error[name] for name in ("code", "message", "data") if name in error}
    return Entry({"status": "error", **meta}, {"error": encode({"type": kind, **kept})})


def proxied_head(entry: Entry) -> bytes:
    meta = {**entry.meta, "observed_from": "outside"}
    return events.head("tool_call", events.OBSERVED, meta, VIA_MCP_PROXY)


def proxied_where(entry: Entry) -> str:
    return f"{VIA_MCP_PROXY}:{entry.meta['tool']}"
