"""The input of the run that is being replayed."""

from __future__ import annotations

from contextlib import suppress

from bitexact._json import dump
from bitexact._replay.permitted import classes_in
from bitexact._replay.player import Player, Served
from bitexact._replay.rebuild import NotRebuilt, rebuild


def recorded_input(player: Player, given: object) -> object:
    """A record is made of the given input's class again. Without that class it is a dict."""
    served = player.ask_for_input()
    if not isinstance(served, Served):
        return given
    if "input" not in served.fields:
        raise player.cannot_serve(served, str(served.meta.get("why")))
    plain = served.fields["input"]
    with suppress(NotRebuilt):
        return rebuild(plain, served.fields.get("input_types"), classes_in([type(given)]))
    try:
        return rebuild(plain, None, {})
    except NotRebuilt as error:
        raise player.cannot_serve(served, f"as the run's input, {error}") from None


def input_fields(player: Player) -> dict[str, bytes] | None:
    """Return the parent's input as a fork records it, or None if the agent's own stands."""
    served = player.ask_for_input()
    if not isinstance(served, Served):
        return None
    return {name: dump(value) for name, value in served.fields.items()}
