"""The real command as a process, and JSON-RPC messages to send it."""

import os
import subprocess
from contextlib import contextmanager

from tests.support.deployment import COMMANDS
from tests.support.waiting import LIMIT_S, wait_until

PROXY = [str(COMMANDS / "bitexact"), "mcp-proxy"]
REF = "claim-881/0123456789abcdef"


def call(request_id, tool="lookup", run=None, **args):
    params = {"name": tool, "arguments": args} | (
        {"_meta": {"bitexact/run_id": run}} if run else {}
    )
    return {"jsonrpc": "2.0", "id": request_id, "method": "tools/call", "params": params}


def answer(request_id, text="found", **more):
    result = {"content": [{"type": "text", "text": text}], **more}
    return {"jsonrpc": "2.0", "id": request_id, "result": result}


def cancel(request_id):
    params = {"requestId": request_id}
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}


def arrived(collector, count=1, kind="tool_call"):
    wait_until(lambda: len(collector.received(kind)) >= count, f"{count} of {kind}")
    assert len(collector.received(kind)) == count
    return collector.received(kind)


def text_of(event):
    return event["fields"]["result"]["content"][0]["text"]


@contextmanager
def started(command, env=None, **options):
    with subprocess.Popen(command, env={**os.environ, **(env or {})}, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def http_proxy(upstream, *options, env=None, says=None, expect=0):
    """Yield the process, with its address as `url`. It has shipped its events when this ends."""
    command = [*PROXY, "--listen", "0", "--upstream", upstream, *options]
    with started(command, env, stderr=subprocess.PIPE, text=True) as process:
        process.url = process.stderr.readline().split()[-1]
        yield process
        process.terminate()
        process.said = process.communicate(timeout=LIMIT_S)[1]
        assert process.returncode == expect, process.said
        assert says in process.said if says else process.said == ""
