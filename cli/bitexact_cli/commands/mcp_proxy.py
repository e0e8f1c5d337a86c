"""`mcp-proxy`."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from bitexact_cli.errors import CommandError
from bitexact_cli.output import note

if TYPE_CHECKING:
    from bitexact_cli.mcp_proxy.recorder import Recorder


def mcp_proxy(
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="-- COMMAND", help="Starts a server that speaks on stdio."),
    ] = None,
    run_id: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The run to record in, as ID or ID/EXEC."),
    ] = None,
    listen: Annotated[
        str | None,
        typer.Option(metavar="[HOST:]PORT", help="Serve Streamable HTTP. Port 0 picks a free one."),
    ] = None,
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="The server behind --listen.")
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Also accept this name in Host and Origin. Repeatable."),
    ] = None,
) -> None:
    """Stand between an MCP client and its server, and record each tool call."""
    if command and not (listen or upstream or allow_host):
        from bitexact_cli.mcp_proxy import stdio

        stdio.serve(command, _recorder(run_id, on_stdio=True))
    elif listen and upstream and not command:
        _serve_http(listen, upstream, allow_host or [], _recorder(run_id, on_stdio=False))
    else:
        raise CommandError("give either the server's command after --, or --listen and --upstream")


def _recorder(run_id: str | None, *, on_stdio: bool) -> "Recorder":
    from bitexact._mcp.handover import GRANT_VARIABLE, read_grant
    from bitexact_cli.mcp_proxy.recorder import Recorder, Target

    if run_id and Target.named(run_id) is None:
        raise CommandError(
            "--run-id takes what run.ref gives, or 1 to 64 letters, digits, dots, underscores or "
            "hyphens that start with a letter or digit"
        )
    granted = os.environ.pop(GRANT_VARIABLE, None)  # So the server does not inherit it.
    try:
        grant = read_grant(granted) if granted else None
    except ValueError as error:
        raise CommandError(f"{GRANT_VARIABLE} is refused: {error}") from None
    if os.environ.get("BITEXACT_CAPTURE_POLICY"):
        _comment_on_policy()
    return Recorder(run_id, grant, on_stdio=on_stdio)


def _comment_on_policy() -> None:
    """The variable may be inherited, and is never used here, so it stops no tool."""
    from bitexact_cli.wiring.policy_notice import check_policy, say_if_not_in_force
    from bitexact_runtime.errors import SetupError
    from bitexact_runtime.settings import load_settings

    try:
        settings = load_settings()
        say_if_not_in_force(settings)
        check_policy(settings)
    except (SetupError, OSError) as error:
        note(f"bitexact: {error}")


def _serve_http(address: str, upstream: str, allowed: list[str], recorder: "Recorder") -> None:
    import uvloop

    from bitexact_cli.mcp_proxy.addresses import listen_address, upstream_url
    from bitexact_cli.mcp_proxy.streamable_http import proxying
    from bitexact_runtime.http import listen, url_of
    from bitexact_runtime.logs import configure_logs
    from bitexact_runtime.tasks import run_until_signalled

    (host, port), server = listen_address(address), upstream_url(upstream)
    names = {name.strip().lower() for name in (host, *allowed)} - {""}
    configure_logs("warning")
    with listen(host, port) as listener:
        note(f"Recording MCP tool calls at {url_of(listener)}")
        try:
            uvloop.run(run_until_signalled(proxying(listener, server, names, recorder)))
        finally:
            recorder.finish()
