"""The matrix as Markdown. Each cell tells what a trial found, never what was promised. No I/O."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from bench.matrix.plan import Subject
from bench.matrix.reading import Account, accounts_of
from bench.matrix.trial import Trial

PAGE = Path(__file__).parents[2] / "docs/integrations/README.md"

_START = "<!-- `python -m bench.matrix` writes from here -->\n"
_END = "<!-- to here -->\n"
_COLUMNS = ("Path", "Model calls", "Tool calls", "Verdicts", "`verify`", "Broken", "Strict")


def table_of(trials: Sequence[Trial]) -> str:
    by_case = {trial.case: trial for trial in trials}
    lines = []
    for agent in sorted({case.agent for case in by_case}, key=lambda agent: agent.title.lower()):
        lines += ["", f"### {agent.title}", "", _row(_COLUMNS), "|---" * len(_COLUMNS) + "|"]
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
        " + ".join(name if name == "together" else f"`{name}`" for name in whole.case.attached),
        *(
            "<br>".join(_told(account) for account in accounts if account.subject == subject)
            for subject in get_args(Subject)
        ),
        str(whole.exit_code),
        f"{_result(broken, whole)}, {broken.exit_code}" if broken else "",
        ("raises" if strict.raised_the_gap else "**does not raise**") if strict else "",
    ]


def _told(account: Account) -> str:
    agreed = [aspect for aspect, agrees in account.agrees.items() if agrees and aspect != "status"]
    return f"{account.recorded}/{account.happened} {account.standing}: {', '.join(agreed)}"


def _result(broken: Trial, whole: Trial) -> str:
    return "same result" if broken.conduct == whole.conduct else "**another result**"


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
