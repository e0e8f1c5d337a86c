"""The commands, a real Prometheus, and SIGKILL under load."""

import json
import shlex
import subprocess
from contextlib import suppress

import httpx
import msgspec
import pytest

from bitexact_protocol.run_starts import RunStarts
from bitexact_protocol.scorecard import NOTE, SourceId
from tests.coverage.prometheus import MONITORING, Prometheus, program
from tests.support.deployment import Deployment, bitexact
from tests.support.events import Source, ndjson
from tests.support.servers import free_port
from tests.support.waiting import wait_until
from tests.system.load import Load

pytestmark = pytest.mark.slow


def test_promtool_passes_the_rules():
    command = [program("promtool"), "test", "rules", MONITORING / "prometheus/rules.test.yml"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_commands_work_with_nothing_running(embedded):
    def cli(*arguments, expect=0):
        return bitexact(*arguments, env={"BITEXACT_HOME": str(embedded.home)}, expect=expect).stdout

    assert cli("health").startswith("healthy")
    cli("coverage", "expect", "add", "loans", "--workflow", "loans", "--max-silence", "PT1S")
    wait_until(lambda: "source-silent" in cli("health", expect=None), "the alert")
    assert json.loads(cli("health", "--json", expect=1))["status"] == "alerting"
    printed = cli("coverage", "sources")
    assert printed.splitlines()[1].split()[:2] == ["loans", "silent"]
    assert printed.endswith(f"{NOTE}\n")
    embedded.sql("INSERT INTO coverage_sources VALUES ('loans', 1, 1, 1, 0, 0)")
    assert "workflow=loans: unfounded" in cli("coverage", "sources", "--rebuild", expect=1)

    # Three weeks of history, which no test could wait for.
    daily, key = RunStarts(), SourceId("the claims", "prod", path="proxy").key
    for day in range(21):
        daily.add(day * 86400 * 10**6)
    body = embedded.blob(msgspec.json.encode(daily))
    embedded.sql(f"INSERT INTO coverage_run_starts VALUES ('{key}', {body})")
    (command,) = (line for line in cli("coverage", "sources").splitlines() if "expect add" in line)
    cli(*shlex.split(command)[1:])
    card = json.loads(cli("coverage", "sources", "--json"))
    assert (card["inferred"], card["expectations"][1]["max_silence"]) == ([], "P3D")


def test_prometheus_fires_on_the_running_services_and_answers_the_dashboard(cluster):
    def alerts():
        return {(a["alertname"], a["alertstate"]) for a in prometheus.query("ALERTS")}

    with Deployment(cluster, heartbeat_s=1) as deployment:
        deployment.ports["coverage"] = free_port()
        deployment.start("coverage")
        scraped = [deployment.ports[name] for name in deployment.processes]
        with Prometheus(scraped) as prometheus:
            run = Source().whole(workflow="loans")
            httpx.post(f"{deployment.url('collector')}/v1/events", content=ndjson(run))
            expectation = {"id": "loans", "workflow": "loans", "max_silence": "PT1S"}
            deployment.api.post("/api/coverage/expectations", json=expectation).raise_for_status()
            quiet = 'ALERTS{kind="source-quiet",about="loans",alertstate="firing"}'
            wait_until(lambda: prometheus.query(quiet), "the alert")
            wait_until(lambda: alerts() == {("BitExactSourceStopped", "firing")}, "it alone")

            for panel in json.loads((MONITORING / "grafana/coverage.json").read_text())["panels"]:
                for expression in (target["expr"] for target in panel["targets"]):
                    wait_until(lambda e=expression: prometheus.query(e), panel["title"])
            assert len(prometheus.query("bitexact_source_state")) == 6
            assert run[0]["run"] not in json.dumps(prometheus.query('{__name__=~"bitexact_.+"}'))

            deployment.kill("coverage")
            deployment.kill("recorder")
            gone = {("BitExactCoverageGone", "pending"), ("BitExactRecorderGone", "pending")}
            wait_until(lambda: alerts() == gone, "the alerts for no data")
            assert "not evaluating" in deployment.cli("health", expect=1).stderr


def test_kills_under_load_and_a_wiped_stream_count_nothing_twice(cluster):
    def counted():
        sources = deployment.api.get("/api/coverage/sources").json()["sources"]
        return sum(source["events"] for source in sources)

    with Deployment(cluster, seal_wait_s=0.5) as deployment:
        deployment.ports["coverage"] = free_port()
        deployment.start("coverage")
        with Load(deployment, names=("a",)) as load:
            for _ in range(2):
                load.go_on(100)
                with suppress(httpx.ReadTimeout):  # Set it to work, and do not wait.
                    deployment.api.get("/api/health", timeout=httpx.Timeout(5, read=0.001))
                deployment.kill("coverage")
                deployment.start("coverage")
            cluster.nats.manage("delete_stream", "BITEXACT_FACTS")
            load.go_on(100)
            load.finish()
            for run in load.calls():
                deployment.sealed(run)

        ((written,),) = cluster.sql("SELECT count(*) FROM entries WHERE source IS NOT NULL")
        assert counted() == written > 300
        assert "no row differed" in deployment.cli("coverage", "sources", "--rebuild").stdout
        deployment.kill("coverage")
        assert deployment.cli("health", expect=64).stdout.startswith("unknown")
