"""Arguments and options that several commands take."""

from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Full = Annotated[bool, typer.Option("--full", help="Print long values whole.")]
RunName = Annotated[
    str,
    typer.Argument(metavar="RUN", help="A run's name, as `bitexact list` shows it, or ID/EXEC."),
]
By = Annotated[str | None, typer.Option("--by", help="Who this is done for. Recorded as asserted.")]
Reason = Annotated[str | None, typer.Option("--reason", help="Why. Recorded with the act.")]
Since = Annotated[str | None, typer.Option(help="An ISO 8601 date or time, in UTC.")]
Until = Annotated[str | None, typer.Option(help="Likewise. A date includes its day.")]
RecorderKeys = Annotated[
    list[str] | None,
    typer.Option(
        "--expect-recorder-key",
        metavar="KEY",
        help="Accept only this recorder key: a vkey or 64 hex digits. Repeatable.",
    ),
]
HostKeys = Annotated[
    list[str] | None,
    typer.Option(
        "--expect-host-key", metavar="VKEY", help="Accept only this host's events. Repeatable."
    ),
]
AllowGaps = Annotated[bool, typer.Option("--allow-gaps", help="Exit 0 in place of 3.")]


def group(help_: str) -> typer.Typer:
    return typer.Typer(help=help_, no_args_is_help=True, rich_markup_mode=None)
