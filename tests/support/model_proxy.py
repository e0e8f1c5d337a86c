"""The zero-code proxy for tests: on a thread of this process, or as the real command."""

import os
import signal
import subprocess
from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal

from bitexact_collector.proxy.service import model_proxy
from bitexact_runtime.http import LOOPBACK, listen, url_of
from tests.support.deployment import COMMANDS
from tests.support.waiting import LIMIT_S


@contextmanager
def proxy_on_a_thread(upstream=None, collector_url=None):
    """Give its URL. Leaving the block delivers all that it recorded."""
    with (
        listen(LOOPBACK, 0) as listener,
        start_blocking_portal(backend_options={"use_uvloop": True}) as portal,
        portal.wrap_async_context_manager(model_proxy(listener, upstream, collector_url)),
    ):
        yield url_of(listener)


class Serve:
    """`bitexact serve` for the length of a `with` block. `log` is its standard error."""

    def __init__(self, log, *arguments, env=None):
        self.log = log
        with log.open("ab") as file:
            self.process = subprocess.Popen(
                [COMMANDS / "bitexact", "serve", "--port", "0", *arguments],
                env={**os.environ, **(env or {})},
                stdout=subprocess.PIPE,
                stderr=file,
                text=True,
            )

    def __enter__(self):
        announced = self.process.stdout.readline()
        assert announced.startswith("proxy"), self.log.read_text()
        self.url = announced.split()[1]
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            self.process.kill()
            self.process.stdout.close()

    def stop(self, signal_number=signal.SIGTERM):
        self.process.send_signal(signal_number)
        return self.process.wait(LIMIT_S)
