"""`otel-export`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from bitexact_cli.commands.options import By, Json, Reason, RecorderKeys, RunName
from bitexact_cli.errors import DOES_NOT_VERIFY
from bitexact_cli.output import counted, note, print_json, progress, say


def otel_export(
    run: RunName,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The file to write. Standard output by default."),
    ] = None,
    expect_recorder_key: RecorderKeys = None,
    by: By = None,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Write a verified run as OTLP/JSON GenAI spans. Exits 2 if it does not verify."""
    from bitexact_cli.api import ConflictError, connect, segment
    from bitexact_cli.saving import whole_file

    path = None if str(output) == "-" else output
    with connect() as api:
        summary = api.find_run(run)
        route = f"runs/{segment(summary['ref'])}/otel-export"
        pins = {"expect_recorder_key": expect_recorder_key or api.trusted_keys}
        try:
            with (
                whole_file(path) if path else nullcontext(sys.stdout.buffer) as file,
                progress("verifying and exporting", in_bytes=True) as report,
            ):
                api.download(route, {"by": by, "reason": reason}, file, report, pins)
        except ConflictError as refusal:
            note(f"bitexact: {summary['run']} was not exported: {refusal}")
            raise typer.Exit(DOES_NOT_VERIFY) from None
    if summary["gaps"]:
        note(f"{summary['run']} declares {counted(summary['gaps'], 'gap')}, shown as failed spans")
    if path and as_json:
        print_json({"run": summary["run"], "file": str(path), "bytes": path.stat().st_size})
    elif path:
        say(f"wrote {path} ({path.stat().st_size:,} bytes)")
