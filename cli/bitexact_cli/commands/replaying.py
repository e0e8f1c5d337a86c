"""What `serve --replay` and `mcp-proxy --replay` share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from bitexact_cli.commands.replay import checked_paths, conclude, intact
from bitexact_cli.errors import CommandError

if TYPE_CHECKING:
    from bitexact_cli.replay.player import Player

Replay = Annotated[
    str | None,
    typer.Option(
        "--replay",
        metavar="RUN|PACK",
        help="Answer the calls from this run, and record nothing. At the end, exit 1 if a call "
        "was not served or never came. Exit 2 if the run is not intact.",
    ),
]


def player_for(
    source: str,
    only: Literal["model", "mcp"],
    ignore: Sequence[str] | None,
    pins: Sequence[str] | None,
    run: str | None,
    *,
    as_json: bool = False,
) -> "Player":
    """End the command if the run cannot be served at all."""
    from bitexact_cli.replay.outspoken import OutspokenPlayer
    from bitexact_cli.replay.player import Terms

    terms = Terms(checked_paths(ignore), only=only)
    player = OutspokenPlayer(intact(source, pins, run, as_json=as_json), terms)
    if player.obstacles():
        conclude(player.outcome(), as_json=as_json)
    return player


def refuse_without_replay(**options: object) -> None:
    if given := [name.replace("_", "-") for name, value in options.items() if value]:
        raise CommandError(f"--{given[0]} goes with --replay")
