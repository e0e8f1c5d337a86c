"""Auditant's verdicts and approvals, as governance entries. BitExact decides nothing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar, cast

from bitexact import _governance as governance
from bitexact._errors import BadArgument
from bitexact._events import VIA_GOVERNANCE, label
from bitexact._governance import ABSENT, Entry
from bitexact._guard import reject
from bitexact._run import Run
from bitexact._statements import Statements

__all__ = ["approve", "wrap"]

_Handle = TypeVar("_Handle")

_NAME = "auditant"
_OUTCOMES = {"allow": "pass", "deny": "fail", "pending_approval": "held"}
# Auditant's server answers in camelCase, and its client makes up outage verdicts in snake_case.
_SPELLINGS = {
    "effect": "effect",
    "engine": "engine",
    "reasons": "reasons",
    "policyId": "policy_id",
    "policyVersion": "policy_version",
    "monitorMode": "monitor_mode",
    "approvalId": "approval_id",
    "eventId": "event_id",
}


def wrap(handle: _Handle, run: Run | None = None) -> _Handle:
    """Return a handle that records each `decide` and `adecide`, and is otherwise Auditant's own.

    Each verdict is a `policy_check` in `run`, or else in the run where it was asked for.
    """
    own = handle._bitexact_handle if isinstance(handle, _RecordedHandle) else handle
    return cast(_Handle, _RecordedHandle(own, _statements_of(run)))


def approve(
    client: Any,
    *,
    log: str,
    session_id: str,
    action: str,
    approver: str,
    approve: bool,
    reason: str | None = None,
    run: Run | None = None,
) -> Any:
    """Send a person's answer to Auditant, and record it once Auditant has accepted it.

    `client` is an `httpx2.Client` or `httpx.Client` with the control plane's address and key.
    Returns its response. Any status but 2xx raises the client's error, and nothing is recorded.
    """
    if not isinstance(approve, bool):  # "no" would count as a yes.
        raise TypeError(f"approve must be True or False, not {type(approve).__name__}")
    statements = _statements_of(run)
    subject = {"log": log, "sessionId": session_id, "action": action}
    answer = _stated({"approver": approver, "approve": approve, "reason": reason})
    response = client.post("/v1/approvals", json={**subject, **answer})
    response.raise_for_status()
    held = statements._state(
        _NAME, VIA_GOVERNANCE, lambda _: _check("approval", "held", None, subject, ABSENT)
    )
    decision = "approve" if approve else "reject"
    statements._state(
        _NAME,
        VIA_GOVERNANCE,
        lambda _: governance.human_decision(approver, decision, reason, held, _NAME, None, {}),
    )
    return response


class _RecordedHandle:
    # With no `__dict__` of its own, Auditant's helpers that write into one reach the handle's.
    __slots__ = ("__weakref__", "_bitexact_handle", "_bitexact_statements")
    _bitexact_handle: Any
    _bitexact_statements: Statements

    def __init__(self, handle: object, statements: Statements) -> None:
        object.__setattr__(self, "_bitexact_handle", handle)
        object.__setattr__(self, "_bitexact_statements", statements)

    def decide(self, context: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            verdict = self._bitexact_handle.decide(context, *args, **kwargs)
        except BaseException as error:
            _record(self, context, None, error)
            raise
        _record(self, context, verdict, None)
        return verdict

    async def adecide(self, context: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            verdict = await self._bitexact_handle.adecide(context, *args, **kwargs)
        except BaseException as error:
            _record(self, context, None, error)
            raise
        _record(self, context, verdict, None)
        return verdict

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._bitexact_handle)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._bitexact_handle, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._bitexact_handle, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._bitexact_handle, name)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return _RecordedHandle, (self._bitexact_handle, self._bitexact_statements)

    def __repr__(self) -> str:
        return f"<recorded {self._bitexact_handle!r}>"


def _statements_of(run: object) -> Statements:
    if isinstance(run, Run):
        return run
    active = Statements()
    if run is not None:
        bad = BadArgument("run", run, "must be what bitexact.run gave", TypeError)
        reject(bad, active._target(), _NAME, VIA_GOVERNANCE)
    return active


def _record(
    recorded: _RecordedHandle, context: object, verdict: object, error: BaseException | None
) -> None:
    recorded._bitexact_statements._state(
        _NAME,
        VIA_GOVERNANCE,
        lambda _: _check_of(recorded._bitexact_handle, context, verdict, error),
    )


def _check_of(
    handle: object, context: object, verdict: object, error: BaseException | None
) -> Entry | BadArgument:
    asked = context if isinstance(context, Mapping) else {}
    said = _read(verdict) if isinstance(verdict, Mapping) else {}
    detail = {
        "action": asked.get("action"),
        "log": asked.get("logId", getattr(handle, "log_id", None)),
        "sessionId": asked.get("sessionId", getattr(handle, "session_id", None)),
        "agentId": asked.get("agentId", getattr(handle, "agent_id", None)),
        **said,
    }
    if error is not None:  # Its message could quote the input.
        detail["exception"] = type(error).__name__
    elif not isinstance(verdict, Mapping):
        detail["returned"] = type(verdict).__name__
    outcome = _outcome_of(said) if error is None else "error"
    policy, version = said.get("policyId", "decide"), said.get("policyVersion")
    return _check(policy, outcome, version, _stated(detail), asked.get("input", ABSENT))


def _read(verdict: Mapping[str, object]) -> dict[str, object]:
    return {
        name: verdict[spelling]
        for name, other in _SPELLINGS.items()
        for spelling in (other, name)
        if verdict.get(spelling) not in (None, "")
    }


def _outcome_of(said: Mapping[str, object]) -> str:
    if said.get("engine") == "unavailable":  # No check ran, whether it failed open or closed.
        return "unknown"
    outcome = _OUTCOMES.get(str(said.get("effect")), "unknown")
    return "warn" if outcome == "fail" and said.get("monitorMode") else outcome


def _check(
    policy: object, outcome: str, version: object, detail: Mapping[str, object], judged: object
) -> Entry | BadArgument:
    check = label(f"{_NAME}:{policy}")
    release = None if version is None else label(str(version).strip())
    return governance.policy_check(check, outcome, release, None, detail, _NAME, judged, None)


def _stated(members: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in members.items() if value is not None}
