"""Whether a trial kept the promises of its capture paths. No I/O."""

from collections.abc import Iterator, Sequence
from typing import get_args

from bench.matrix.plan import NEW_WORD, OLD_WORD, Case, Subject
from bench.matrix.reading import Account, accounts_of, shows_the_word
from bench.matrix.trial import Trial
from bitexact_cli.replay.outcome import Cause, Status
from bitexact_cli.replay.report import describe
from bitexact_verifier.verdict import EXIT_GOOD, EXIT_INCOMPLETE

_CONTENT = ("messages", "arguments", "result")


def judge(trials: Sequence[Trial]) -> dict[Case, list[str]]:
    bare = {trial.case.agent: trial for trial in trials if not trial.case.paths}
    return {trial.case: faults_of(trial, bare[trial.case.agent]) for trial in trials}


def faults_of(trial: Trial, bare: Trial) -> list[str]:
    """`bare` is the same agent with no capture path attached."""
    if trial.case.mode == "strict":
        return [] if trial.raised_the_gap else [f"no CaptureGap: {_ending(trial)}"]
    faults = list(_conduct(trial, bare))
    gaps = [entry["meta"] for entry in trial.entries if entry["kind"] == "gap"]
    if trial.exit_code != (EXIT_INCOMPLETE if trial.case.mode == "broken" else EXIT_GOOD):
        faults.append(f"verify exits {trial.exit_code}")
    if trial.case.mode == "broken":
        return faults if gaps else [*faults, "no gap is declared"]
    faults += [f"a gap: {gap}" for gap in gaps]
    if trial.api_key in str(trial.entries):
        faults.append("the API key is on the record")
    accounts = accounts_of(trial)
    for subject in get_args(Subject):
        faults += _record(trial.case, subject, [a for a in accounts if a.subject == subject])
    return [*faults, *_replays(trial)] if trial.case.is_replayed else faults


def _conduct(trial: Trial, bare: Trial) -> Iterator[str]:
    if trial.raised:
        yield _ending(trial)
    elif trial.conduct != bare.conduct:
        yield f"the agent did {trial.conduct}, and without capture {bare.conduct}"
    elif not (trial.tool_calls and trial.told_the_score[-1:] == [True]):
        yield "the agent never gave the model its tool's result"


def _ending(trial: Trial) -> str:
    return f"the agent raised\n{trial.traceback}" if trial.raised else "the agent returned"


def _replays(trial: Trial) -> Iterator[str]:
    same, reworded = trial.replay, trial.reworded
    if same is None or reworded is None:
        yield "it was not replayed"
        return
    if same.died or reworded.died:
        yield "the agent never ended in a replay"
    if same.tool_calls or reworded.tool_calls:
        yield "a tool ran in a replay"
    if same.has_recorded or reworded.has_recorded:
        yield "a replay was recorded"
    if not trial.case.is_replayable:
        if {finding.cause for finding in same.outcome.findings} != {Cause.ONLY_REPORTED}:
            yield f"reported calls did not stop the replay: {describe(same.outcome)}"
        return
    calls = len(trial.exchanges) + len(trial.tool_calls)
    if same.outcome.status != Status.SAME or same.outcome.notes or same.outcome.served != calls:
        yield f"the replay is not the same in all {calls} calls: {describe(same.outcome)}"
    if same.answer != trial.answer:
        yield f"the replay answers {same.answer!r}\n{same.traceback}"
    first = next(iter(reworded.outcome.findings), None)
    step = first and first.step and first.step.number
    if reworded.outcome.status != Status.DIVERGED or step != trial.first_model_step:
        yield f"no divergence at step {trial.first_model_step}: {describe(reworded.outcome)}"
    elif not (first and first.changes and all(map(shows_the_word, first.changes))):
        yield f"the difference is not {OLD_WORD} to {NEW_WORD}: {describe(reworded.outcome)}"


def _record(case: Case, subject: Subject, accounts: Sequence[Account]) -> Iterator[str]:
    keepers = case.keepers(subject)
    promised = sorted(keeper.standing for keeper in keepers)
    if sorted(account.standing for account in accounts) != promised:
        found = [f"{account.standing} via {account.via}" for account in accounts]
        yield f"{subject}: promised {promised}, found {found}"
    excused = () if any(keeper.content for keeper in keepers) else _CONTENT
    for account in accounts:
        whose = f"{subject} via {account.via}"
        if account.recorded != account.happened:
            yield f"{whose}: {account.recorded} entries, {account.happened} calls"
        for aspect, agrees in account.agrees.items():
            if not agrees and aspect not in excused:
                yield f"{whose}: wrong {aspect}"
