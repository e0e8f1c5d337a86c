"""`events`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from bitexact_cli.commands.options import Json, group
from bitexact_cli.errors import FINDING, CommandError
from bitexact_cli.output import counted, note, print_json, print_table, say, short_time

events = group("Check and follow the events sent to webhooks, Splunk and Datadog.")

_Destination = Annotated[
    str | None, typer.Option("--destination", metavar="NAME", help="Only this destination.")
]


class State(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    DEAD = "dead"


@events.command()
def check(
    file: Annotated[Path | None, typer.Argument(help="By default, BITEXACT_EVENTS_CONFIG.")] = None,
    as_json: Json = False,
) -> None:
    """Read the destinations and their secrets, as the outbox would. It sends nothing."""
    from bitexact_outbox.catalogue import PREFIX, selected_types
    from bitexact_outbox.config import load_destinations
    from bitexact_outbox.formats.webhooks import public_key
    from bitexact_runtime.settings import load_settings

    path = file or load_settings().events_config
    if path is None:
        raise CommandError("name a file, or set BITEXACT_EVENTS_CONFIG")
    found: list[dict[str, Any]] = [
        {
            "name": each.name,
            "format": each.format,
            "origin": each.origin,
            "secrets": len(each.secrets),
            "public_key": public_key(each),
            "endpoint_id": each.endpoint_id if each.signing_key else None,
            "types": sorted(selected_types(each.types)),
        }
        for each in load_destinations(path)
    ]
    if as_json:
        print_json({"destinations": found})
    else:
        for each in found:
            secrets = counted(each["secrets"], "secret")
            say(f"{each['name']}: {each['format']} to {each['origin']}, with {secrets}")
            say(f"  gets {', '.join(type_.removeprefix(PREFIX) for type_ in each['types'])}")
            if each["public_key"]:
                say(f"  public key {each['public_key']}, endpoint id {each['endpoint_id']}")
    if not found:
        note("the file has no [[destination]], so no event is sent")
        raise typer.Exit(FINDING)


@events.command("test")
def send_test(destination: _Destination = None, as_json: Json = False) -> None:
    """Send a test event to each destination now. Exits 1 if one does not take it."""
    from bitexact_cli.api import connect

    with connect() as api:
        tested = api.post("events/test", {"destination": destination})
    if as_json:
        print_json(tested)
    else:
        for each in tested["results"]:
            said = f"took {tested['event_id']}" if each["delivered"] else f"failed: {each['error']}"
            say(f"{each['destination']} {said}")
    raise typer.Exit(0 if all(each["delivered"] for each in tested["results"]) else FINDING)


@events.command("list")
def list_events(
    state: Annotated[State | None, typer.Option(case_sensitive=False)] = None,
    destination: _Destination = None,
    limit: Annotated[int, typer.Option(min=0, help="At most this many; 0 for all.")] = 50,
    as_json: Json = False,
) -> None:
    """List the destinations, and their events, newest first."""
    from bitexact_cli.api import connect

    with connect() as api:
        wanted = {"state": state and state.value, "destination": destination}
        found, complete = api.collect("events", wanted, "events", limit)
        destinations = api.get("events", {"limit": 1})["destinations"]
    if as_json:
        print_json({"destinations": destinations, "events": found, "complete": complete})
    elif not destinations:
        note("there is no destination; BITEXACT_EVENTS_CONFIG names them")
    else:
        _print_destinations(destinations)
        say("")
        print_table(
            ["ID", "TYPE", "SUBJECT", "TO", "STATE", "ATTEMPTS", "NEXT ATTEMPT", "ERROR"],
            [
                (
                    *(each["id"], each["type"], each["event"]["subject"], each["destination"]),
                    *(each["state"], each["attempts"], short_time(each["next_attempt_at"])),
                    each["error"],
                )
                for each in found
            ],
        )
    if not complete:
        note(f"these are the newest {limit}; --limit 0 lists all")
    if any(each["status"] == "unattended" and each["pending"] for each in destinations):
        note("no outbox is running; `bitexact up` or `bitexact events retry` sends what is pending")


@events.command()
def retry(
    ids: Annotated[list[str] | None, typer.Argument(help="Events' ids. By default, all.")] = None,
    destination: _Destination = None,
    as_json: Json = False,
) -> None:
    """Try dead letters again, and pending events at once."""
    from bitexact_cli.api import connect

    with connect() as api:
        before = api.get("events", {"limit": 1})["destinations"]
        done = api.post("events/retry", {"destination": destination, "ids": ids or None})
        destinations = api.get("events", {"limit": 1})["destinations"]
    if ids and not (done["retried"] or done["hurried"]):
        raise CommandError("none of these ids is a dead letter's, or a waiting event's")
    if as_json:
        print_json({**done, "destinations": destinations})
    else:
        dead, waiting = counted(done["retried"], "dead letter"), counted(done["hurried"], "event")
        earlier, now = (sum(d["delivered"] for d in each) for each in (before, destinations))
        sent = f"{now - earlier:,} delivered so far"
        say(f"queued {dead} again, cut short the wait of {waiting}; {sent}")
        _print_destinations(destinations)


def _print_destinations(destinations: list[Any]) -> None:
    columns = ("name", "format", "origin", "status", "delivered", "pending", "dead", "last_error")
    heading = ["DESTINATION", *(column.replace("_", " ").upper() for column in columns[1:])]
    print_table(heading, [[each[column] for column in columns] for each in destinations])
