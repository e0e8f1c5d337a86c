"""The matrix as Markdown. Each cell tells what a trial found, never what was promised. No I/O."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from bench.matrix.plan import NEW_WORD, OLD_WORD, Case, Subject
from bench.matrix.reading import Account, accounts_of, shows_the_word
from bench.matrix.trial import Replay, Trial
from bitexact_cli.replay.outcome import Status

PAGE = Path(__file__).parents[2] / "docs/integrations/README.md"

_START = "<!-- `python -m bench.matrix` writes from here -->\n"
_END = "<!-- to here -->\n"
_COLUMNS = ("Path", "Model calls", "Tool calls", "Verdicts", "`verify`", "Broken", "Strict")
_REPLAY_COLUMNS = ("Agent", "Path", "Replay", "With one word changed")


def table_of(trials: Sequence[Trial]) -> str:
    by_case = {trial.case: trial for trial in trials}
    lines = ["", "### Replay", "", *_head(_REPLAY_COLUMNS)]
    for trial in sorted(trials, key=lambda trial: trial.case.agent.title.lower()):
        if trial.replay and trial.reworded:
            told = _replayed(trial, trial.replay), _reworded(trial, trial.reworded)
            lines.append(_row([trial.case.agent.title, _paths(trial.case), *told]))
    for agent in sorted({case.agent for case in by_case}, key=lambda agent: agent.title.lower()):
        lines += ["", f"### {agent.title}", "", *_head(_COLUMNS)]
        for case in by_case:
            if case.agent == agent and case.paths and case.mode == "whole":
                broken = by_case.get(replace(case, mode="broken"))
                strict = by_case.get(replace(case, mode="strict"))
                lines.append(_row(_cells(by_case[case], broken, strict)))
    return "\n".join(lines) + "\n\n"


def with_table(page: str, table: str) -> str:
    return page[: page.index(_START)] + _START + table + page[page.index(_END) :]


def _cells(whole: Trial, broken: Trial | None, strict: Trial | None) -> list[str]:
    accounts = accounts_of(whole)
    return [
        _paths(whole.case),
        *(
            "<br>".join(_told(account) for account in accounts if account.subject == subject)
            for subject in get_args(Subject)
        ),
        str(whole.exit_code),
        f"{_result(broken, whole)}, {broken.exit_code}" if broken else "",
        ("raises" if strict.raised_the_gap else "**does not raise**") if strict else "",
    ]


def _paths(case: Case) -> str:
    return " + ".join(name if name == "together" else f"`{name}`" for name in case.attached)


def _replayed(trial: Trial, replay: Replay) -> str:
    outcome = replay.outcome
    if outcome.status == Status.NOT_REPLAYABLE:
        return f"not replayable: {outcome.findings[0].what}".replace("_", r"\_")
    told = [
        f"{outcome.served}/{outcome.expected} served",
        "same answer" if replay.answer == trial.answer else "**another answer**",
        "**a tool ran**" if replay.tool_calls else "no tool ran",
        "**recorded**" if replay.has_recorded else "nothing recorded",
    ]
    return f"{outcome.status}: {', '.join(told)}"


def _reworded(trial: Trial, replay: Replay) -> str:
    if replay.died:
        return "**never ends**"
    if replay.outcome.status != Status.DIVERGED:
        return "**same**" if replay.outcome.status == Status.SAME else ""
    first = replay.outcome.findings[0]
    is_first = first.step and first.step.number == trial.first_model_step
    changes = [
        f"{OLD_WORD} → {NEW_WORD} in `{change.place}`"
        if shows_the_word(change)
        else f"**a change in `{change.place}`**"
        for change in first.changes
    ]
    where = "the first model call" if is_first else "**another step**"
    return f"diverged at {where}: {', '.join(changes)}"


def _told(account: Account) -> str:
    agreed = [aspect for aspect, agrees in account.agrees.items() if agrees and aspect != "status"]
    return f"{account.recorded}/{account.happened} {account.standing}: {', '.join(agreed)}"


def _result(broken: Trial, whole: Trial) -> str:
    return "same result" if broken.conduct == whole.conduct else "**another result**"


def _head(columns: Sequence[str]) -> list[str]:
    return [_row(columns), "|---" * len(columns) + "|"]


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
