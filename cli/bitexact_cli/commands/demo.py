"""`demo`."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A folder for the packs. By default, under the home."),
    ] = None,
) -> None:
    """Record a small loan agent, verify and export its run, and watch an altered copy fail."""
    from bitexact_cli.demo.tour import give_tour

    give_tour(output)
