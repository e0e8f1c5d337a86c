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


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "policy.toml").write_text('[[rule]]\nfield = "request"\naction = "hash-only"\n')
    return tmp_path / "policy.toml"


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


def test_with_nothing_else_running_a_call_is_recorded_under_the_policy(serve, home, policy):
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


def test_standing_in_keeps_to_the_policy_of_up_and_only_up_forgets_it(
    serve, embedded, home, policy
):
    deployment = Deployment(embedded, capture_policy=policy)
    with deployment, serve() as proxy:
        assert deployment.stop("up") == 0
        wait_until(lambda: find(home), "the stand-in")
        ask(proxy.url, "after")
        (call,) = wait_until(lambda: shown("after", "http_call"), "the call")

    assert call["unopened"] == {"request": "hash-only"}
    assert (home / "capture-policy.path").read_text() == str(policy)
    with Deployment(embedded):
        assert not (home / "capture-policy.path").exists()
    assert (deployment.logs / "up").read_text().count("capture_policy_forgotten") == 1


def test_a_policy_that_is_not_the_collectors_is_pointed_out(serve, embedded, policy, tmp_path):
    other = tmp_path / "other.toml"
    other.write_text(policy.read_text())
    env = {"BITEXACT_CAPTURE_POLICY": str(other)}
    said = f"{other} is not the policy in force: the collector in {embedded.home} applies {policy}"
    with Deployment(embedded, capture_policy=policy):
        with serve(BITEXACT_CAPTURE_POLICY=str(policy)) as proxy:
            assert "in force" not in proxy.log.read_text()
        with serve(**env) as proxy:
            assert said in proxy.log.read_text()
        other.write_text('[[rule]]\naction = "shred"\n')
        refused = bitexact("serve", "--port", "0", env=env, expect=64).stderr
        noted = bitexact("mcp-proxy", "--", "true", env=env, input="").stderr

    assert "other.toml is faulty: rule 1" in refused
    assert (said in noted, "other.toml is faulty: rule 1" in noted) == (True, True)


def test_bare_ids_from_clients_that_the_sdk_cannot_see_join_its_runs(serve, embedded):
    runs = [f"loan-{number}" for number in range(8)]
    with Deployment(embedded) as deployment, serve() as proxy, httpx.Client() as client:
        for run in runs:
            with sdk.run(run):
                client.post(f"{proxy.url}/v1/responses", headers={"X-BitExact-Run-Id": run})
            assert sdk.flush(LIMIT_S) == 0
        for run in runs:
            wait_until(lambda run=run: recorded(deployment, run), "the call")
            deployment.sealed(run)

            assert deployment.summary(run)["executions"] == 1
            assert deployment.verdict(run).exit_code == 0


def test_an_upstream_that_breaks_off_is_logged_with_the_cause(serve, model):
    model.script.append(Reply([FIRST, None], 200, "text/event-stream", streamed=True))
    with serve() as proxy, pytest.raises(httpx.RemoteProtocolError):
        ask(proxy.url, "loan-1")

    logged = [json.loads(line) for line in proxy.log.read_text().splitlines()]
    assert [(e["event"], e.get("cause")) for e in logged if e["level"] != "info"] == [
        ("upstream_broke_off", "RemoteProtocolError")
    ]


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
