"""`lint`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from bitexact_cli.commands.options import Json
from bitexact_cli.errors import FINDING, NO_VERDICT
from bitexact_cli.output import counted, note, print_json, say


def lint(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", readable=False, help="Python files, or folders of them."),
    ],
    as_json: Json = False,
) -> None:
    """Flag what a replay cannot capture in Python source. Exits 1 on a finding.

    The rules are clock, random, id, network, file and pool. To accept a finding, put
    `# bitexact: ignore` or `# bitexact: ignore[RULE]` on a line of the call.
    """
    from bitexact_cli.lint.files import lint_paths

    report = lint_paths(paths)
    findings = [(path, each) for path, found in report.findings.items() for each in found]
    if as_json:
        print_json(
            {
                "files": len(report.findings),
                "findings": [{"file": str(path), **asdict(each)} for path, each in findings],
                "errors": [
                    {"file": str(path), "message": why} for path, why in report.errors.items()
                ],
            }
        )
    else:
        for path, each in findings:
            say(f"{path}:{each.line}:{each.column}: {each.rule} {each.message}")
        note(f"{counted(len(findings), 'finding')} in {counted(len(report.findings), 'file')}")
    for path, why in report.errors.items():
        note(f"bitexact: {path}: {why}")
    if report.errors or findings:
        raise typer.Exit(NO_VERDICT if report.errors else FINDING)
