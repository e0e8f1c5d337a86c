"""The SDK's hook inputs and permission results, as reports. No I/O."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from bitexact import _reports as reports
from bitexact._describe import message_of
from bitexact._governance import ABSENT
from bitexact._reports import Report
from bitexact._secrets import scrub
from bitexact._sightings import TOOL, Call

NAME = "claude-agent-sdk"

Event = Mapping[str, Any]
# An outcome, and what the entry's detail says of it.
Verdict = tuple[str, dict[str, object]]

_MCP = "mcp__"
_HOOK_OUTCOMES = {"allow": "pass", "deny": "fail", "ask": "held", "defer": "held"}


def tool_call(event: Event, has_failed: bool, since_ns: int, observed: Iterable[str]) -> Report:
    """`observed` has the names of the tools that the run saw for itself."""
    tool, args, took_ms = event["tool_name"], event.get("tool_input"), event.get("duration_ms")
    error: object = ABSENT
    if has_failed:
        kind = "Interrupted" if event.get("is_interrupt") else "ToolError"
        error = {"type": kind, "message": scrub(str(event.get("error", "")))}
    names = _observed_as(event, observed)
    return reports.tool_call(
        tool,
        args,
        event.get("tool_response", ABSENT),
        error,
        call=Call(TOOL, since_ns, names=names, args=args) if names else None,
        duration_us=int(took_ms * 1000) if isinstance(took_ms, (int, float)) else None,
        **_picked(event, "tool_use_id", "agent_id", "session_id"),
    )


def requested(event: Event) -> Report:
    ids = {"tool": event["tool_name"], **_picked(event, "tool_use_id", "agent_id", "session_id")}
    return reports.context("tool_requested", {**ids, "args": event.get("tool_input")}, **ids)


def subagent(name: str, event: Event) -> Report:
    ids = _picked(event, "agent_id", "agent_type", "session_id")
    return reports.context(name, ids, **ids)


def subject_of(event: Event) -> dict[str, object]:
    return {"tool": event.get("tool_name"), **_picked(event, "tool_use_id", "agent_id")}


def check(callback: str, subject: Mapping[str, object], verdict: Verdict) -> Report:
    outcome, said = verdict
    detail = {name: value for name, value in {**subject, **said}.items() if value is not None}
    return reports.policy_check(f"{NAME}:{callback}", outcome, detail)


def permission_verdict(result: Any) -> Verdict:
    """The SDK goes by the result's class alone, and raises on any other."""
    from claude_agent_sdk import PermissionResultAllow, PermissionResultDeny

    if isinstance(result, PermissionResultAllow):
        return "pass", {"updated_input": result.updated_input}
    if isinstance(result, PermissionResultDeny):
        return "fail", {"reason": result.message or None, "interrupt": result.interrupt or None}
    return _unknown(result)


def hook_verdict(output: object) -> Verdict:
    specific = output.get("hookSpecificOutput") if isinstance(output, Mapping) else None
    if not isinstance(specific, Mapping) or "permissionDecision" not in specific:
        return _unknown(output.get("decision", output) if isinstance(output, Mapping) else output)
    decision = specific["permissionDecision"]
    if not isinstance(decision, str) or decision not in _HOOK_OUTCOMES:
        return _unknown(decision)
    return _HOOK_OUTCOMES[decision], {
        "decision": decision,
        "reason": specific.get("permissionDecisionReason"),
        "updated_input": specific.get("updatedInput"),
    }


def error_verdict(error: BaseException) -> Verdict:
    return "error", {"exception": type(error).__name__, "message": message_of(error)}


def _unknown(returned: object) -> Verdict:
    return "unknown", {"returned": returned if type(returned) is str else type(returned).__name__}


def _observed_as(event: Event, observed: Iterable[str]) -> tuple[str, ...]:
    """Return which of these names `mcp__<server>__<tool>` may stand for."""
    reported = event["tool_name"]
    if not reported.startswith(_MCP):  # A built-in tool runs in the CLI, where nothing observes it.
        return ()
    server = event.get("mcp_server")
    server_name = str(server.get("name", "")) if isinstance(server, Mapping) else ""
    prefix = f"{_MCP}{_as_the_cli_spells(server_name)}__"
    if server_name and reported.startswith(prefix):
        tools = {reported.removeprefix(prefix)}
    else:  # Either name may hold two underscores, so the server's may end at any such pair.
        rest = reported.removeprefix(_MCP)
        tools = {rest[pair.start() + 2 :] for pair in re.finditer("(?=__)", rest)}
    return tuple(n for n in set(observed) if n == reported or _as_the_cli_spells(n) in tools)


def _as_the_cli_spells(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def _picked(event: Event, *names: str) -> dict[str, object]:
    return {name: event[name] for name in names if event.get(name) is not None}
