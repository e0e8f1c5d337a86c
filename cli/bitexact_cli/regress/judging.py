"""Turns what a player saw into the result of one run. No I/O."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bitexact_cli.regress import model_calls
from bitexact_cli.regress.comparison import compare, withheld_from_decisions
from bitexact_cli.regress.results import Result
from bitexact_cli.replay import conduct
from bitexact_cli.replay.outcome import LIMITS_OF_THE_RECORD, Cause, Finding, Outcome, Status
from bitexact_cli.replay.player import Player

_REFUSALS = (Cause.CHANGED_CALL, Cause.EXTRA_CALL, Cause.CALL_OUTSIDE_RUN, Cause.UNSERVABLE)
# With a live model, these are faults of the test and not what the model chose.
_NO_COMPARISON = (
    Cause.MODEL_FAILED,
    Cause.NO_LIVE_CALL,
    Cause.NO_RUN,
    Cause.TIMED_OUT,
    Cause.CALL_OUTSIDE_RUN,
)


def unread(source: str, cause: Cause, why: str) -> Result:
    what = "the record is not intact" if cause == Cause.NOT_INTACT else "the record cannot be read"
    findings = [Finding(cause, what)]
    return Result(source=source, status=Status.NOT_REPLAYABLE, findings=findings, detail=why)


def unstarted(source: str, player: Player) -> Result | None:
    """The result of a run whose record settles it, with no need to start the agent."""
    steps = player.record.steps
    if obstacles := player.obstacles():
        return _result(source, player, obstacles)
    if not (player.board.cues or conduct.checks_in(steps) or conduct.decisions_in(steps)):
        what = "the record holds no observed call, check or decision to compare with"
        return _result(source, player, [Finding(Cause.NOTHING_TO_REPLAY, what)])
    if not player.terms.live_model:
        return None
    calls = model_calls.on_the_record(player.record)
    if failed := model_calls.first_failure(calls, is_leaving_usual=True):
        what = f"the recorded model {model_calls.how_it_failed(failed)}"
        return _result(source, player, [Finding(Cause.MODEL_FAILED, what, failed)])
    if not calls:
        what = "the record holds no model call that another model could answer"
        return _result(source, player, [Finding(Cause.NO_LIVE_CALL, what)])
    return None


def played(source: str, player: Player, exit_code: int | None, timeout_s: float | None) -> Result:
    """An `exit_code` of None is an agent that ran out of time."""
    outcome = player.outcome(exit_code)
    if exit_code is None:  # What it left undone follows from being ended.
        late = Finding(Cause.TIMED_OUT, f"the agent was still running after {timeout_s:g} s")
        refusals = [finding for finding in outcome.findings if finding.cause in _REFUSALS]
        outcome = replace(outcome, findings=[*refusals, late])
    judge = _against_a_live_model if player.terms.live_model else _against_the_record
    notes = list(outcome.notes)
    for name in sorted(set(withheld_from_decisions(player.record.steps))):
        notes.append(f"the record does not hold the decision's {name}, so it was not compared")
    return replace(judge(source, player, outcome), notes=notes, command_exit_code=exit_code)


def _against_the_record(source: str, player: Player, outcome: Outcome) -> Result:
    return _result(source, player, outcome.findings)


def _against_a_live_model(source: str, player: Player, outcome: Outcome) -> Result:
    first = outcome.findings[0] if outcome.findings else None
    was_refused = player.heard_before_refusal is not None
    # After a refusal the agent is coping with us, and no longer with the model.
    heard = player.heard[: player.heard_before_refusal]
    calls = model_calls.made_live(heard)
    was_left = any(map(model_calls.was_left, model_calls.on_the_record(player.record)))
    if first and first.cause in (Cause.NO_RUN, Cause.TIMED_OUT):
        return _result(source, player, [first])
    if failed := model_calls.first_failure(calls, is_leaving_usual=was_left):
        finding = Finding(Cause.MODEL_FAILED, f"the live model {model_calls.how_it_failed(failed)}")
        return _result(source, player, [finding], detail=model_calls.complaint(failed))
    if first and first.cause in (*LIMITS_OF_THE_RECORD, *_NO_COMPARISON):
        return _result(source, player, [first])
    generating = [call for call in calls if model_calls.generates(call)]
    if why := model_calls.why_not_of(str(player.terms.live_model), generating):
        return _result(source, player, [Finding(Cause.NO_LIVE_CALL, why), *outcome.findings[:1]])
    comparison, findings = compare(player, heard, outcome, was_refused=was_refused)
    return _result(source, player, findings, comparison=comparison)


def _result(source: str, player: Player, findings: Sequence[Finding], **more: Any) -> Result:
    record = player.record
    return Result(
        source=source,
        status=_status(findings, is_live=bool(player.terms.live_model)),
        run=record.name,
        ref=record.ref,
        head=record.head,
        pinned=record.pinned,
        # A step would keep its bodies in memory until the batch ends.
        findings=[replace(f, step=f.step and replace(f.step, fields={})) for f in findings],
        **more,
    )


def _status(findings: Sequence[Finding], *, is_live: bool) -> Status:
    if not findings:
        return Status.SAME
    if findings[0].cause in LIMITS_OF_THE_RECORD:
        return Status.NOT_REPLAYABLE
    is_open = is_live and findings[0].cause in _NO_COMPARISON
    return Status.NOT_COMPARED if is_open else Status.DIVERGED
