"""The stage's end of a worker, which runs each order in a fork with the framework imported."""

import json
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex
from typing import Any, Self

from bench.agents.lending import TALLY
from bench.matrix.plan import Agent, Case

ROOT = Path(__file__).parents[2]

_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY", "AUDITANT_API_KEY")


@dataclass(frozen=True)
class Take:
    """One run of an agent. The fakes know it by its API key."""

    run_id: str
    api_key: str
    # What the agent returned, or else the types of what it raised and the traceback.
    answer: str | None
    raised: list[str]
    traceback: str
    # From the tally that its tool and its gates keep.
    tool_calls: list[dict[str, Any]]
    verdicts: list[str]

    @property
    def died(self) -> bool:
        return self.raised == ["died"]


def python_of(agent: Agent) -> str:
    return str(ROOT / agent.environment / "bin/python") if agent.environment else sys.executable


class Worker:
    """Its process starts with its first order, and ends with the `with` block."""

    def __init__(self, agent: Agent, env: Mapping[str, str], scratch: Path) -> None:
        self.agent = agent
        self._env = env
        self._scratch = scratch
        self._log = scratch / f"{agent.name}.log"
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            with self._process:
                self._process.kill()

    def run(self, case: Case, env: Mapping[str, str], cwd: Path | None = None) -> Take:
        run_id, api_key = f"loan-{token_hex(6)}", f"sk-fake-{token_hex(12)}"
        ending, tally = (self._scratch / f"{run_id}.{kind}" for kind in ("ending", "tally"))
        self._carry_out(
            {
                "run_id": run_id,
                "paths": case.paths,
                "broken": case.mode != "whole",
                "env": {**env, **dict.fromkeys(_KEYS, api_key), TALLY: str(tally)},
                "cwd": str(cwd or self._scratch),
                "outcome": str(ending),
            }
        )
        died: dict[str, Any] = {"raised": ["died"], "traceback": self._log.read_text()}
        outcome, lines = next(iter(_lines_of(ending)), died), _lines_of(tally)
        return Take(
            run_id=run_id,
            api_key=api_key,
            answer=outcome.get("answer"),
            raised=outcome.get("raised", []),
            traceback=outcome.get("traceback", ""),
            tool_calls=[line for line in lines if "tool" in line],
            verdicts=[line["verdict"] for line in lines if "verdict" in line],
        )

    def _carry_out(self, order: Mapping[str, object]) -> None:
        process = self._process = self._process or self._start()
        assert process.stdin
        assert process.stdout
        with suppress(BrokenPipeError):  # It could not import the agent, and its log says why.
            process.stdin.write(f"{json.dumps(order)}\n".encode())
            process.stdout.readline()

    def _start(self) -> subprocess.Popen[bytes]:
        with self._log.open("wb") as log:
            return subprocess.Popen(
                [python_of(self.agent), "-m", "bench.matrix.worker", self.agent.name],
                bufsize=0,
                env=self._env,
                cwd=self._scratch,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )


def _lines_of(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
