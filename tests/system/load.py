"""Agents that keep a deployment busy, and the audit of what became of their events."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from tests.support.waiting import wait_until


class Load:
    def __init__(self, deployment, names=("a", "b")):
        self.deployment = deployment
        self._witnesses = {name: deployment.logs / f"witness-{name}" for name in names}
        self.agents = {}

    def __enter__(self):
        for name, witness in self._witnesses.items():
            witness.touch()
            self.agents[name] = subprocess.Popen(
                [sys.executable, Path(__file__).with_name("busy_agent.py"), name, witness],
                env=self.deployment.agent_env,
                stdin=subprocess.PIPE,
            )
        self.be_recorded()
        return self

    def __exit__(self, *_):
        for agent in self.agents.values():
            agent.kill()
            agent.wait()
            agent.stdin.close()

    def calls(self):
        """What each agent says that it did, by run."""
        by_run = defaultdict(list)
        for witness in self._witnesses.values():
            for line in witness.read_text().split("\n")[:-1]:
                run, number = line.split()
                by_run[run].append(int(number))
        return by_run

    def go_on(self, calls=300):
        """Wait until the agents have made this many more calls."""

        def total():
            return sum(map(len, self.calls().values()))

        target = total() + calls
        wait_until(lambda: total() >= target, "the agents to go on")

    def be_recorded(self):
        """Wait until a run that has not started yet is in the store."""
        name = list(self.agents)[-1]
        following = sum(run.startswith(f"{name}-") for run in self.calls())
        wait_until(lambda: self.deployment.summary(f"{name}-{following}"), "recording to go on")

    def finish(self):
        for agent in self.agents.values():
            agent.stdin.close()
        for agent in self.agents.values():
            assert agent.wait(150) in (0, -9), "an agent failed, or could not deliver its events"

    def audit(self, may_have_gaps=()):
        """Every call is in the record exactly once, every pack verifies, and so does the log."""
        for run, numbers in self.calls().items():
            self.deployment.sealed(run)
            verdict = self.deployment.verdict(run)
            assert verdict.exit_code in ((0, 3) if run in may_have_gaps else (0,)), verdict.summary
            entries = self.deployment.entries(run)
            recorded = [e["fields"]["result"] for e in entries if e["kind"] == "tool_call"]
            # A killed agent may have recorded one call that it did not get to list.
            unlisted = [len(numbers)] if run in may_have_gaps else []
            assert recorded in (numbers, numbers + unlisted), run
        report = json.loads(self.deployment.cli("log", "audit", "--json").stdout)
        assert report["audit"]["findings"] == []
        assert json.loads(self.deployment.cli("reindex", "--json").stdout)["corrected"] == 0
