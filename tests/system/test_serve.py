"""`bitexact serve` as a user runs it, and the proxy that a collector hosts."""

import json
import os
import signal
import threading
from contextlib import closing
from pathlib import Path

import httpx
import psutil
import pytest

import bitexact as sdk
from bitexact_cli.wiring.endpoints import find
from tests.sdk.conftest import own_shipper
from tests.support.deployment import Deployment, bitexact
from tests.support.model_proxy import Serve
from tests.support.model_server import ModelServer, Reply
from tests.support.servers import free_port
from tests.support.waiting import LIMIT_S, wait_until

__all__ = ["own_shipper"]

pytestmark = pytest.mark.slow

FIRST = b"data: {}\n\n"
ASK = {"model": "m-1", "input": "ssn 078-05-1120"}


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def home():
    return Path(os.environ["BITEXACT_HOME"])


@pytest.fixture
def serve(tmp_path, model):
    return lambda **env: Serve(tmp_path / "serve.log", "--upstream", model.url, env=env)


def ask(url, run):
    headers = {"X-BitExact-Run-Id": run} if run else {}
    answer = httpx.post(f"{url}/v1/responses", json=ASK, headers=headers, timeout=LIMIT_S)
    return answer.raise_for_status().text


def held_stream(model, url, run):
    """Start a call, and give a function that lets it end."""
    rest = threading.Event()
    model.script.append(Reply([FIRST, rest, FIRST], 200, "text/event-stream", streamed=True))
    client = httpx.Client(headers={"X-BitExact-Run-Id": run}, timeout=LIMIT_S)
    chunks = client.send(
        client.build_request("POST", f"{url}/v1/responses"), stream=True
    ).iter_raw()
    assert next(chunks) == FIRST

    def finish():
        rest.set()
        with closing(client):
            return list(chunks)

    return finish


def shown(run, kind):
    done = bitexact("show", run, "--json", expect=None)
    entries = json.loads(done.stdout)["entries"] if done.returncode == 0 else []
    return [entry for entry in entries if entry["kind"] == kind]


def recorded(deployment, run, kind="http_call"):
    entries = deployment.entries(run) if deployment.summary(run) else []
    return [entry for entry in entries if entry["kind"] == kind]


def test_with_nothing_else_running_a_call_is_recorded_under_the_policy(serve, home, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text('[[rule]]\nfield = "request"\naction = "hash-only"\n')
    with serve(BITEXACT_CAPTURE_POLICY=str(policy)) as proxy:
        answer = ask(proxy.url, "loan-1")
        (call,) = wait_until(lambda: shown("loan-1", "http_call"), "the call")
        assert (call["fields"]["response"], call["unopened"]) == (answer, {"request": "hash-only"})
        bitexact("verify", "loan-1")
        ask(proxy.url, "loan-1"), ask(proxy.url, None)
        services = psutil.Process(proxy.process.pid).children()
        assert proxy.stop(signal.SIGINT) == 0

    assert [process.is_running() for process in services] == [False]
    assert not any(b"078-05" in file.read_bytes() for file in home.rglob("*") if file.is_file())
    assert len(shown("loan-1", "http_call")) == 2
    bitexact("verify", "loan-1")
    assert "run_context_lost" in bitexact("ledger", "show", "refusals/").stdout
    assert [line for line in proxy.log.read_text().splitlines() if '"info"' not in line] == []


def test_a_proxy_that_is_killed_keeps_its_calls_and_declares_those_in_flight(serve, model, home):
    with serve() as proxy:
        ask(proxy.url, "loan-1")
        ends = [held_stream(model, proxy.url, run) for run in ("loan-1", "loan-2/5be1c0de00112233")]
        proxy.stop(signal.SIGKILL)
    for finish in ends:
        with pytest.raises(httpx.TransportError):
            finish()

    wait_until(lambda: not find(home) and not any((home / "journal").iterdir()), "the take-in")
    assert [call["meta"]["status"] for call in shown("loan-1", "http_call")] == ["ok"]
    for run in ("loan-1", "loan-2"):
        assert "recorder_unavailable" in bitexact("verify", run, expect=3).stdout


def test_it_makes_way_for_up_and_stands_in_again_when_that_stops(serve, embedded, home):
    with serve() as proxy:
        ask(proxy.url, "before")
        deployment = Deployment(embedded)
        deployment.start("up", wait=False)
        try:
            wait_until(lambda: (found := find(home)) and not found.stands_in, "up")
            ask(proxy.url, "beside")
            wait_until(lambda: shown("beside", "http_call"), "the call")
            wait_until(lambda: not psutil.Process(proxy.process.pid).children(), "its exit")
        finally:
            deployment.kill("up")
        ask(proxy.url, "after")
        wait_until(lambda: find(home), "the stand-in")

    runs = json.loads(bitexact("list", "--json").stdout)["runs"]
    assert sorted(run["run_id"] for run in runs) == ["after", "before", "beside"]


def test_a_collector_that_is_away_fails_no_call_and_gets_them_later(serve, embedded, tmp_path):
    deployment = Deployment(embedded)
    elsewhere = {"BITEXACT_HOME": str(tmp_path / "elsewhere")}
    with serve(BITEXACT_COLLECTOR_URL=deployment.url("collector"), **elsewhere) as proxy:
        answer = ask(proxy.url, "loan-1")
        assert psutil.Process(proxy.process.pid).children() == []
        with deployment:
            (call,) = wait_until(lambda: recorded(deployment, "loan-1"), "the call")

    assert call["fields"]["response"] == answer


@pytest.mark.parametrize("is_exact", [True, False])
def test_a_call_in_flight_when_its_run_is_sealed_is_late(serve, embedded, model, is_exact):
    with Deployment(embedded, seal_wait_s=0.2) as deployment, serve() as proxy:
        with sdk.run("loan-1") as run:
            assert sdk.flush(LIMIT_S) == 0
            finish = held_stream(model, proxy.url, run.ref if is_exact else run.id)
            if not is_exact:
                wait_until(lambda: recorded(deployment, "loan-1", "call_started"), "its start")
        deployment.sealed("loan-1")
        finish()
        wait_until(lambda: "late" in deployment.cli("verify", "loan-1", expect=None).stdout, "it")

        deployment.cli("verify", "loan-1", expect=3)
        assert deployment.summary("loan-1")["executions"] == 1


def test_a_collector_hosts_the_proxy(backends, model):
    port = free_port()
    with Deployment(backends, proxy_port=port, upstream=model.url) as deployment:
        answer = ask(f"http://127.0.0.1:{port}", "loan-1")
        (call,) = wait_until(lambda: recorded(deployment, "loan-1"), "the call")

        assert (call["fields"]["response"], call["meta"]["observed_from"]) == (answer, "outside")
        assert deployment.verdict("loan-1").exit_code == 0
        assert deployment.stop(deployment.process_of("collector")) == 0


def test_what_stops_it_from_starting_is_named(tmp_path):
    refused = bitexact("serve", "--upstream", "user:hunter22@model.test", expect=64).stderr
    assert ("--upstream must be" in refused, "hunter22" in refused) == (True, False)

    policy = tmp_path / "policy.toml"
    policy.write_text('[[rule]]\naction = "shred"\n')
    env = {"BITEXACT_CAPTURE_POLICY": str(policy)}
    assert "rule 1" in bitexact("serve", "--port", "0", env=env, expect=64).stderr
