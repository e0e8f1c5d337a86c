"""The outbox as users run it: as a process that may be killed, and through the commands."""

import json
import shutil
import subprocess
import sys

import httpx
import pytest

from tests.outbox.receivers import write_config
from tests.support.deployment import Deployment, bitexact
from tests.support.events import Source, ndjson
from tests.support.servers import free_port
from tests.support.waiting import LIMIT_S, wait_until

pytestmark = pytest.mark.slow


def record(run):
    code = f"import bitexact\nwith bitexact.run({run!r}): pass"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=LIMIT_S)


def test_a_kill_under_load_and_a_wiped_stream_lose_nothing_and_queue_nothing_twice(
    backends, hook, tmp_path
):
    runs = [f"run-{number:03}" for number in range(600)]
    with Deployment(backends, events_config=write_config(tmp_path, siem=hook)) as deployment:
        name = deployment.process_of("outbox")
        if name not in deployment.processes:
            deployment.ports[name] = free_port()
            deployment.start(name)

        def send(some):
            lines = ndjson(event for run in some for event in Source(run).whole())
            door = f"{deployment.url('collector')}/v1/events"
            httpx.post(door, content=lines, timeout=LIMIT_S).raise_for_status()

        send(runs[:200])
        wait_until(lambda: hook.events, "the first event")
        hook.open.clear()  # So that the kill meets requests in flight.
        send(runs[200:400])
        deployment.kill(name)
        hook.open.set()
        if backends.nats:
            send(runs[400:500])
            backends.nats.manage("delete_stream", "BITEXACT_FACTS")
        deployment.start(name)
        send(runs[500 if backends.nats else 400 :])

        def delivered():
            return backends.sql("SELECT event_id FROM outbox_deliveries WHERE state = 'delivered'")

        wait_until(lambda: len(delivered()) >= len(runs), "every event", 2 * LIMIT_S)
        assert sorted({event["data"]["run_id"] for event in hook.events}) == runs
        queued = backends.sql("SELECT event_id FROM outbox_deliveries")
        assert sorted(id_ for (id_,) in queued) == sorted({event["id"] for event in hook.events})
        counted = 'bitexact_outbox_events_total{destination="siem",outcome="delivered"}'
        wait_until(lambda: deployment.metric("outbox", counted), "the metric")


def test_with_nothing_running_a_siem_s_checkpoints_expose_a_restored_backup(
    hook, tmp_path, monkeypatch
):
    home, backup, export = tmp_path / "home", tmp_path / "backup", tmp_path / "export.json"
    record("first")
    bitexact("list")
    shutil.copytree(home, backup)

    config = write_config(tmp_path, siem=(hook, {"types": ["run.*", "log.checkpoint"]}))
    monkeypatch.setenv("BITEXACT_EVENTS_CONFIG", str(config))
    record("second")
    assert "siem took evt_" in bitexact("events", "test").stdout
    listed = json.loads(bitexact("events", "list", "--state", "pending", "--json").stdout)
    assert len(listed["events"]) == 2
    bitexact("events", "retry")
    assert [event["data"]["run_id"] for event in hook.of_type("run.sealed")] == ["second"]

    export.write_text(json.dumps(hook.events))
    audit = "log", "audit", "--checkpoints", export
    assert "extends 1 of the 1 checkpoint" in bitexact(*audit).stdout

    # The key and the recorder's own copy of the checkpoint go back too, so all else looks sound.
    monkeypatch.delenv("BITEXACT_EVENTS_CONFIG")
    shutil.rmtree(home)
    shutil.copytree(backup, home)
    assert "rolled back" in bitexact(*audit, expect=2).stdout
    record("forged")
    record("more")
    found = json.loads(bitexact(*audit, "--json", expect=2).stdout)
    assert found["given_checkpoints"] == {"total": 1, "extended": 0}
    (finding,) = found["audit"]["findings"]
    assert "rewritten" in finding["cause"]

    export.write_text("[]")
    assert "holds no checkpoint" in bitexact(*audit, expect=64).stderr


def test_a_faulty_file_stops_a_start_and_keeps_nobody_from_the_evidence(hook, tmp_path):
    config = write_config(tmp_path, siem=(hook, {"types": "run.seeled"}))
    env = {"BITEXACT_EVENTS_CONFIG": str(config)}
    up = "up", "--api-port", 0, "--collector-port", 0
    for command, code in ((up, 64), (("events", "check"), 64), (("list",), 0)):
        assert "destination siem: types" in bitexact(*command, env=env, expect=code).stderr
