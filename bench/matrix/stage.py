"""The services and the fakes that every case runs against, and the running of the cases."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from bench.agents.capture import BITEXACT
from bench.agents.lending import APPLICANT
from bench.matrix.forks import ROOT, Take, Worker
from bench.matrix.plan import Agent, Case, cases_of
from bench.matrix.replaying import RECORDING_ZONE, with_replays
from bench.matrix.trial import Entry, Exchange, Trial
from bitexact_verifier import Trust, verify_pack
from tests.support import offline
from tests.support.auditant_server import AuditantServer
from tests.support.backends import Backends
from tests.support.deployment import Deployment
from tests.support.model_server import ModelServer
from tests.support.servers import accepts, free_port
from tests.support.waiting import wait_until

_INHERITED = ("PATH", "LANG", "LD_LIBRARY_PATH", "TMPDIR")
_LANES = 2
_SEAL_LIMIT_S = 30
_TEMPORAL = [
    shutil.which("temporal") or str(ROOT / ".tools/temporal/bin/temporal"),
    *("server", "start-dev", "--headless", "--ip", "127.0.0.1"),
    *("--dynamic-config-value", "frontend.enableServerVersionCheck=false"),
]


def try_all(agents: Sequence[Agent]) -> list[Trial]:
    """Record every case, stop the model and all of BitExact's services, and then replay."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bitexact-matrix-")))
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        env |= offline.environment(scratch)
        # The deployment's commands take this process's environment, and never the developer's.
        stack.enter_context(patch.dict(os.environ, env, clear=True))
        env |= {"HOME": str(scratch), "PYTHONPATH": str(ROOT), "TZ": RECORDING_ZONE}
        # A replay needs these two as well: checks run again, and an activity needs its server.
        auditant = stack.enter_context(AuditantServer())
        temporal = stack.enter_context(_listening(_TEMPORAL, env, scratch / "temporal.log"))
        env |= {"AUDITANT_ENDPOINT": auditant.url, "TEMPORAL_ADDRESS": temporal}
        with _staged(scratch, env, auditant) as stage:
            workers = [stack.enter_context(Worker(agent, stage.env, scratch)) for agent in agents]
            with ThreadPoolExecutor(_LANES) as lanes:
                recorded = list(lanes.map(stage.try_agent, workers))

        def replayed(worker: Worker, trials: list[Trial]) -> list[Trial]:
            return [with_replays(trial, worker, stage.deployment.key) for trial in trials]

        with ThreadPoolExecutor(_LANES) as lanes:
            return [trial for trials in lanes.map(replayed, workers, recorded) for trial in trials]


@dataclass(frozen=True)
class _Stage:
    env: dict[str, str]
    deployment: Deployment
    model: ModelServer
    auditant: AuditantServer

    def try_agent(self, worker: Worker) -> list[Trial]:
        takes = {case: worker.run(case, self._settings(case)) for case in cases_of(worker.agent)}
        return [self._trial(case, take) for case, take in takes.items()]

    def _settings(self, case: Case) -> dict[str, str]:
        env = {}
        if {"base_url", "serve"} <= set(case.paths):
            env["BITEXACT_UPSTREAM"] = self.env["MODEL_PROXY_URL"]
        if case.mode == "strict":
            env["BITEXACT_FAILURE_MODE"] = "strict"
        return env

    def _trial(self, case: Case, take: Take) -> Trial:
        # The fake control plane allows whatever it is asked.
        asked = self.auditant.bodies("/v1/decide")
        allowed = ["pass" for body in asked if body["logId"] == take.run_id]
        entries, pack = ([], b"") if take.died else self._record(take.run_id)
        trust = Trust.parse([self.deployment.key])
        return Trial(
            case=case,
            api_key=take.api_key,
            answer=take.answer,
            raised=take.raised,
            traceback=take.traceback,
            exchanges=[
                Exchange(request.path, request.body, request.answer)
                for request in list(self.model.requests)
                if take.api_key in str(request.headers)
            ],
            tool_calls=take.tool_calls,
            verdicts=take.verdicts + allowed,
            entries=entries,
            exit_code=verify_pack(pack, trust).exit_code if pack else None,
            pack=pack,
        )

    def _record(self, run_id: str) -> tuple[list[Entry], bytes]:
        """Search, since Temporal names the run. A case that made no run, or two, has no record."""

        def runs() -> Any:
            return self.deployment.api.get("/api/runs", params={"find": run_id}).json()["runs"]

        try:
            wait_until(lambda: [run["sealed"] for run in runs()] == [True], run_id, _SEAL_LIMIT_S)
        except AssertionError:
            return [], b""
        name = runs()[0]["run"]
        export = self.deployment.api.post(f"/api/runs/{name}/export")
        return self.deployment.entries(name), export.raise_for_status().content


@contextmanager
def _staged(scratch: Path, env: dict[str, str], auditant: AuditantServer) -> Iterator[_Stage]:
    with (
        ModelServer(tool_arguments={"applicant": APPLICANT}) as model,
        Deployment(Backends(Path(env["BITEXACT_HOME"])), seal_wait_s=1) as deployment,
    ):
        env = env | {"BITEXACT_UPSTREAM": model.url}
        with _listening([BITEXACT, "serve"], env, scratch / "serve.log") as proxy:
            env["MODEL_PROXY_URL"] = f"http://{proxy}"
            env["OTEL_EXPORTER_OTLP_ENDPOINT"] = deployment.url("collector")
            yield _Stage(env, deployment, model, auditant)


@contextmanager
def _listening(command: list[str], env: dict[str, str], log: Path) -> Iterator[str]:
    """Run a server on a free port, and give its address."""
    port = free_port()
    with log.open("wb") as output:
        server = subprocess.Popen(
            [*command, "--port", str(port)], env=env, stdout=output, stderr=output
        )
    try:
        wait_until(lambda: server.poll() is not None or accepts(port), command[0])
        if server.poll() is not None:
            raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
        yield f"127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()
