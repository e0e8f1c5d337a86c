"""`serve`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import Annotated

import typer

from bitexact_cli.commands.serve import PROXY_PORT, Bind
from bitexact_cli.output import say


def serve(
    upstream: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="Where every call goes. By default BITEXACT_UPSTREAM_<PROVIDER>, else "
            "BITEXACT_UPSTREAM, else the provider's public host.",
        ),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = PROXY_PORT,
    bind: Bind = "127.0.0.1",
) -> None:
    """Forward model calls, and record each in the run that its X-BitExact-Run-Id names."""
    import uvloop

    from bitexact._settings import delivery_settings
    from bitexact_cli.wiring.policy_notice import check_policy, say_if_not_in_force
    from bitexact_cli.wiring.stand_in import standing_in
    from bitexact_collector.proxy.service import check_upstreams, model_proxy
    from bitexact_runtime.http import listen, url_of
    from bitexact_runtime.logs import configure_logs
    from bitexact_runtime.settings import load_settings
    from bitexact_runtime.tasks import run_until_signalled

    settings = load_settings()
    configure_logs(settings.log_level)
    check_upstreams(upstream, port)
    check_policy(settings)

    @asynccontextmanager
    async def announced() -> AsyncIterator[None]:
        has_collector = delivery_settings().collector_url is not None
        services = nullcontext() if has_collector else standing_in(settings.private_home())
        async with services, model_proxy(listener, upstream):
            say_if_not_in_force(settings)
            say(f"proxy  {url_of(listener)}")
            say("Set a model client's base URL to it, and name the run in X-BitExact-Run-Id.")
            yield

    with listen(bind, port) as listener:
        uvloop.run(run_until_signalled(announced()))
