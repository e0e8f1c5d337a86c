"""Imports one agent, and then runs each case that it reads in a fork of its own.

A fork starts with the framework imported, and takes its global registrations away when it ends.
Each order is answered with an empty line, and all other output goes to standard error.
CrewAI's environment runs this too, so it imports nothing of ours but the SDK.
"""

import gc
import json
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bitexact
from bench.agents.__main__ import load
from bench.agents.capture import Capture
from bitexact._recording import Recording

_CASE_LIMIT_S = 240
_FLUSH_LIMIT_S = 60


def main(agent: str) -> None:
    answers = os.dup(1)
    os.dup2(2, 1)
    decide = load(agent)
    gc.freeze()  # Or each fork's first collection copies the whole heap.
    for order in map(json.loads, sys.stdin):
        if child := os.fork():
            os.waitpid(child, 0)
            os.write(answers, b"\n")
            continue
        try:
            signal.alarm(_CASE_LIMIT_S)
            os.environ.update(order["env"])
            time.tzset()
            os.chdir(order["cwd"])
            Path(order["outcome"]).write_text(json.dumps(_outcome(decide, order)))
        finally:
            os._exit(0)


def _outcome(decide: Callable[[Capture], str], order: dict[str, Any]) -> dict[str, object]:
    if order["broken"]:
        _break_recording()
    try:
        return {"answer": decide(Capture(order["run_id"], frozenset(order["paths"])))}
    except BaseException as error:
        return {"raised": _names_in(error), "traceback": traceback.format_exc(-3, False)}
    finally:
        bitexact.flush(_FLUSH_LIMIT_S)


def _break_recording() -> None:
    """Make every entry fail as it is written. A run can still open, declare a gap and end."""
    write = Recording.write

    def failing(self: Recording, body: bytes, where: str, via: str, vital: bool = False) -> Any:
        if not vital:
            raise RuntimeError("recording is broken on purpose")
        return write(self, body, where, via, vital)

    setattr(Recording, "write", failing)  # noqa: B010


def _names_in(error: BaseException) -> list[str]:
    """The types of an error and its causes. Temporal keeps a cause's type as text, in `type`."""
    errors = [error]
    for each in errors:
        linked = (*getattr(each, "exceptions", ()), each.__cause__)
        # CrewAI raises an error from itself.
        errors += [other for other in linked if other is not None and other not in errors]
    return [str(getattr(each, "type", None) or type(each).__name__) for each in errors]


if __name__ == "__main__":
    main(sys.argv[1])
