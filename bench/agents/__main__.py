"""Run one agent against the model server that BITEXACT_UPSTREAM names, and print its answer."""

import argparse
import asyncio
import inspect
from collections.abc import Callable
from importlib import import_module

from bench.agents.capture import PATHS, Capture


def load(agent: str) -> Callable[[Capture], str]:
    """Import an agent, and with it its framework."""
    module = import_module(f"bench.agents.{agent}_agent")

    def decide(capture: Capture) -> str:
        answer = module.decide(capture)
        return str(asyncio.run(answer) if inspect.iscoroutine(answer) else answer)

    return decide


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.agents", description=__doc__)
    parser.add_argument("agent", help="such as langchain, for langchain_agent.py")
    parser.add_argument("--path", choices=PATHS, action="append", default=[], dest="paths")
    parser.add_argument("--run-id", default="loan-42")
    chosen = parser.parse_args()
    print(load(chosen.agent)(Capture(chosen.run_id, frozenset(chosen.paths))))


if __name__ == "__main__":
    main()
