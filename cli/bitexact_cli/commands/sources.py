"""`coverage sources` and `health`."""

from typing import Annotated, Any

import typer

from bitexact_cli.commands.options import Json
from bitexact_cli.errors import FINDING, NO_VERDICT, CommandError
from bitexact_cli.output import counted, note, print_json, print_table, say, short_time

_SOURCE_PARTS = ("workflow", "environment", "agent_id", "path", "host")
_TRUST = (
    "A host is authenticated by its enrolled key. A workflow, environment, agent and path are "
    "asserted by the writer that sent them."
)
_NOT_EVALUATING = "the coverage service is not evaluating"


def sources(
    workflow: Annotated[str | None, typer.Option(help="Only this workflow's.")] = None,
    environment: Annotated[str | None, typer.Option(help="Only this environment's.")] = None,
    rebuild: Annotated[
        bool,
        typer.Option(
            "--rebuild", help="Make the sources again from the chains. Exits 1 if any differed."
        ),
    ] = False,
    as_json: Json = False,
) -> None:
    """Show whether evidence still arrives from every source that is expected."""
    from bitexact_cli.api import connect
    from bitexact_protocol.scorecard import NOTE

    if rebuild and (workflow or environment):
        raise CommandError("--rebuild takes every source, so it takes no filter")
    with connect() as api:
        if rebuild:
            result = api.follow("rebuilding the sources", "POST", "coverage/sources/rebuild")
        else:
            result = api.get("coverage/sources", {"workflow": workflow, "environment": environment})
    if as_json:
        print_json(result | {"note": NOTE})
    else:
        (_print_rebuilt if rebuild else _print_scorecard)(result)
        say(NOTE)
    if rebuild and (result["differed"] or result["unreadable_entries"] or not result["compared"]):
        raise typer.Exit(FINDING)


def health(as_json: Json = False) -> None:
    """List the open alerts. Exits 1 if there is any, and 64 if nobody is looking for them."""
    from bitexact_cli.api import connect

    with connect() as api:
        found = api.get("health")
    if as_json:
        print_json(found)
    else:
        if found["alerts"]:
            say(f"{counted(len(found['alerts']), 'alert')} open")
            _print_alerts(found["alerts"])
        else:
            say(f"{found['status']}: no alert is open")
        say(found["note"])
    if not found["evaluating"]:
        last = short_time(found["evaluated_at"]) or "never"
        note(f"WARNING: {_NOT_EVALUATING}, so alerts may be missing; last evaluation: {last}")
    raise typer.Exit(FINDING if found["alerts"] else 0 if found["evaluating"] else NO_VERDICT)


def _print_scorecard(card: Any) -> None:
    if card["expectations"]:
        _print_expectations(card["expectations"])
    else:
        say("No expectation is declared here. `bitexact coverage expect add` declares one.")
    if card["undeclared"]:
        _heading("Undeclared sources")
        print_table(
            ["WORKFLOW", "ENVIRONMENT", "AGENT", "PATH", "HOST", "RUNS", "LAST EVIDENCE"],
            (
                [*(s[part] for part in _SOURCE_PARTS), s["runs"], short_time(s["last_evidence_at"])]
                for s in card["undeclared"]
            ),
        )
    if card["inferred"]:
        _heading("Inferred from history. These never alert until they are declared:")
        for proposal in card["inferred"]:
            say(f"{_match(proposal['match'])}: {counted(proposal['runs'], 'run')}")
            say(f"  {proposal['command']}")
    if card["collectors"]:
        _heading("Collectors")
        print_table(
            ["HOST", "LAST HEARTBEAT", "RECENT", "LOSSES", "UNCONFIRMED BATCHES"],
            (
                [
                    *(c["host"], short_time(c["last_heartbeat_at"])),
                    *("yes" if c["recent"] else "no", c["losses"], c["backlog_batches"]),
                ]
                for c in card["collectors"]
            ),
        )
    if card["alerts"]:
        _heading("Alerts")
        _print_alerts(card["alerts"])
    say("")
    if card["truncated"]:
        say("WARNING: there are too many sources to list; those heard of longest ago are left out")
    if not card["evaluating"]:
        say(f"WARNING: {_NOT_EVALUATING}, so this may be behind the record")
    say(_TRUST)


def _print_expectations(expectations: Any) -> None:
    def cells(name: str, state: Any) -> list[object]:
        times = (short_time(state[f"last_{what}_at"]) for what in ("evidence", "heartbeat"))
        return [name, state["state"], *times]

    rows = []
    for each in expectations:
        silence = each["max_silence"] + ("" if each["in_working_hours"] else " (off hours)")
        rows.append([*cells(each["id"], each), silence, each["severity"], _match(each["match"])])
        for part in ("path", "host"):
            named = each[f"{part}s"].items()
            rows += ([*cells(f"  {part} {name}", state), "", "", ""] for name, state in named)
    times = "LAST EVIDENCE", "LAST HEARTBEAT"
    print_table(["EXPECTATION", "STATE", *times, "MAX SILENCE", "SEVERITY", "MATCH"], rows)


def _print_alerts(alerts: Any) -> None:
    print_table(
        ["SEVERITY", "ALERT", "SINCE", "WHAT"],
        ([a["severity"], a["kind"], short_time(a["opened_at"]), a["summary"]] for a in alerts),
    )


def _print_rebuilt(result: Any) -> None:
    outcome = f"{counted(result['differed'], 'row')} differed"
    if not result["compared"]:
        outcome = "the rows before it were damaged, and could not be compared"
    elif not result["differed"]:
        outcome = "no row differed"
    say(f"rebuilt {counted(result['sources'], 'source')} from the chains: {outcome}")
    for each in result["differences"]:
        say(f"  {each['row']} {_match(each['subject'])}: {', '.join(each['fields'])}")
    if unread := result["unreadable_entries"]:
        entries = counted(unread, "entry", "entries")
        say(f"WARNING: {entries} could not be read; `bitexact log audit` names the chains")


def _match(parts: Any) -> str:
    named = (f"{n}={v if isinstance(v, str) else ','.join(v)}" for n, v in parts.items() if v)
    return " ".join(named) or "any source"


def _heading(text: str) -> None:
    say("")
    say(text)
