"""The services and the fakes that every case runs against, and the running of the cases."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from secrets import token_hex
from typing import Any
from unittest.mock import patch

from bench.agents.capture import BITEXACT
from bench.agents.lending import APPLICANT, TALLY
from bench.matrix.plan import Agent, Case, cases_of
from bench.matrix.trial import Entry, Exchange, Trial
from tests.support import offline
from tests.support.auditant_server import AuditantServer
from tests.support.backends import Backends
from tests.support.deployment import Deployment
from tests.support.model_server import ModelServer
from tests.support.servers import accepts, free_port
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]

_INHERITED = ("PATH", "LANG", "LD_LIBRARY_PATH", "TMPDIR")
_LANES = 2
_SEAL_LIMIT_S = 30
_TEMPORAL = [
    shutil.which("temporal") or str(ROOT / ".tools/temporal/bin/temporal"),
    *("server", "start-dev", "--headless", "--ip", "127.0.0.1"),
    *("--dynamic-config-value", "frontend.enableServerVersionCheck=false"),
]


@dataclass(frozen=True)
class _Ticket:
    """What tells one case's traces from the others'. The fakes know it by its API key."""

    case: Case
    run_id: str = field(default_factory=lambda: f"loan-{token_hex(6)}")
    api_key: str = field(default_factory=lambda: f"sk-fake-{token_hex(12)}")


@dataclass(frozen=True)
class Stage:
    scratch: Path
    env: dict[str, str]
    deployment: Deployment
    model: ModelServer
    auditant: AuditantServer

    def try_all(self, agents: Sequence[Agent]) -> list[Trial]:
        with ThreadPoolExecutor(_LANES) as lanes:
            return [trial for trials in lanes.map(self.try_agent, agents) for trial in trials]

    def try_agent(self, agent: Agent) -> list[Trial]:
        tickets = [_Ticket(case) for case in cases_of(agent)]
        python = ROOT / agent.environment / "bin/python" if agent.environment else sys.executable
        worker = subprocess.run(
            [python, "-m", "bench.matrix.worker", agent.name],
            input="".join(f"{json.dumps(self._order(ticket))}\n" for ticket in tickets),
            env=self.env,
            cwd=self.scratch,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        return [self._trial(ticket, worker.stdout) for ticket in tickets]

    def _order(self, ticket: _Ticket) -> dict[str, object]:
        keys = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY", "AUDITANT_API_KEY")
        env = dict.fromkeys(keys, ticket.api_key) | {TALLY: str(self._file(ticket, "tally"))}
        if {"base_url", "serve"} <= set(ticket.case.paths):
            env["BITEXACT_UPSTREAM"] = self.env["MODEL_PROXY_URL"]
        if ticket.case.mode == "strict":
            env["BITEXACT_FAILURE_MODE"] = "strict"
        return {
            "run_id": ticket.run_id,
            "paths": ticket.case.paths,
            "broken": ticket.case.mode != "whole",
            "env": env,
            "outcome": str(self._file(ticket, "outcome")),
        }

    def _trial(self, ticket: _Ticket, output: str) -> Trial:
        died: dict[str, Any] = {"raised": ["died"], "traceback": output}
        outcome = next(iter(_lines_of(self._file(ticket, "outcome"))), died)
        tally = _lines_of(self._file(ticket, "tally"))
        # The fake control plane allows whatever it is asked.
        asked = self.auditant.bodies("/v1/decide")
        allowed = ["pass" for body in asked if body["logId"] == ticket.run_id]
        entries, exit_code = ([], None) if outcome is died else self._record(ticket.run_id)
        return Trial(
            case=ticket.case,
            api_key=ticket.api_key,
            answer=outcome.get("answer"),
            raised=outcome.get("raised", []),
            traceback=outcome.get("traceback", ""),
            exchanges=[
                Exchange(request.path, request.body, request.answer)
                for request in list(self.model.requests)
                if ticket.api_key in str(request.headers)
            ],
            tool_calls=[line for line in tally if "tool" in line],
            verdicts=[line["verdict"] for line in tally if "verdict" in line] + allowed,
            entries=entries,
            exit_code=exit_code,
        )

    def _record(self, run_id: str) -> tuple[list[Entry], int | None]:
        """Search, since Temporal names the run. A case that made no run, or two, has no record."""

        def runs() -> Any:
            return self.deployment.api.get("/api/runs", params={"find": run_id}).json()["runs"]

        try:
            wait_until(lambda: [run["sealed"] for run in runs()] == [True], run_id, _SEAL_LIMIT_S)
        except AssertionError:
            return [], None
        name = runs()[0]["run"]
        return self.deployment.entries(name), self.deployment.verdict(name).exit_code

    def _file(self, ticket: _Ticket, kind: str) -> Path:
        return self.scratch / f"{ticket.run_id}.{kind}"


@contextmanager
def staged() -> Iterator[Stage]:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bitexact-matrix-")))
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        env |= offline.environment(scratch)
        # The deployment's commands take this process's environment, and never the developer's.
        stack.enter_context(patch.dict(os.environ, env, clear=True))
        model = stack.enter_context(ModelServer(tool_arguments={"applicant": APPLICANT}))
        auditant = stack.enter_context(AuditantServer())
        home = Path(env["BITEXACT_HOME"])
        deployment = stack.enter_context(Deployment(Backends(home), seal_wait_s=1))
        env |= {"HOME": str(scratch), "PYTHONPATH": str(ROOT), "BITEXACT_UPSTREAM": model.url}
        proxy = stack.enter_context(_listening([BITEXACT, "serve"], env, scratch / "serve.log"))
        temporal = stack.enter_context(_listening(_TEMPORAL, env, scratch / "temporal.log"))
        env |= {
            "AUDITANT_ENDPOINT": auditant.url,
            "MODEL_PROXY_URL": f"http://{proxy}",
            "OTEL_EXPORTER_OTLP_ENDPOINT": deployment.url("collector"),
            "TEMPORAL_ADDRESS": temporal,
        }
        yield Stage(scratch, env, deployment, model, auditant)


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


def _lines_of(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
