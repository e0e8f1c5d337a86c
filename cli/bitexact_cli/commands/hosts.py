"""`host`."""

from typing import Annotated

import typer

from bitexact_cli.commands.options import By, Json, Reason, group
from bitexact_cli.output import counted, print_json, print_table, say, short_time

host = group("Choose the collectors whose batches the recorder takes.")


@host.command()
def key(as_json: Json = False) -> None:
    """Print the vkey of the collector in this home, making its key if there is none."""
    from bitexact_runtime.keyfiles import load_host_key
    from bitexact_runtime.settings import load_settings

    public = load_host_key(load_settings()).public
    if as_json:
        print_json({"host": public.name, "key": public.vkey})
    else:
        say(public.vkey)


@host.command()
def enrol(
    vkey: Annotated[str, typer.Argument(help="What `bitexact host key` prints on that host.")],
    by: By = None,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Take batches signed by this key. The key's name is the host's."""
    from bitexact_cli.api import connect

    with connect() as api:
        change = api.post("hosts", {"key": vkey, "by": by, "reason": reason})
    if as_json:
        print_json(change)
    else:
        say(f"{change['host']} {'is enrolled' if change['changed'] else 'was enrolled already'}")


@host.command("list")
def list_hosts(as_json: Json = False) -> None:
    """List every key that was enrolled, and count the batches that were refused."""
    from bitexact_cli.api import connect

    with connect() as api:
        found = api.get("hosts")
    if as_json:
        print_json(found)
        return
    print_table(
        ["HOST", "STATE", "SINCE", "KEY"],
        [
            (
                each["host"],
                "revoked" if each["revoked_at"] else "enrolled",
                short_time(each["revoked_at"] or each["enrolled_at"]),
                each["key"],
            )
            for each in found["hosts"]
        ],
    )
    for each in found["refused"]:
        batches = counted(each["batches"], "batch", "batches")
        say(f"refused {batches} in the name of {each['host'] or 'nobody'}: {each['cause']}")


@host.command()
def revoke(name: str, by: By = None, reason: Reason = None, as_json: Json = False) -> None:
    """Refuse a host's keys from now on. What they signed before stands."""
    from bitexact_cli.api import connect, segment

    with connect() as api:
        change = api.post(f"hosts/{segment(name)}/revoke", {"by": by, "reason": reason})
    if as_json:
        print_json(change)
    else:
        say(f"{name} {'is revoked' if change['changed'] else 'was revoked already'}")
