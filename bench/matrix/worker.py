"""Imports one agent, and then runs each case that it reads in a fork of its own.

A fork starts with the framework imported, and takes its global registrations away when it ends.
CrewAI's environment runs this too, so it imports nothing of ours but the SDK.
"""

import gc
import json
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import bitexact
from bench.agents.__main__ import load
from bench.agents.capture import Capture
from bitexact._recording import Recording

_CASE_LIMIT_S = 240
_FLUSH_LIMIT_S = 60


def main(agent: str) -> None:
    decide = load(agent)
    gc.freeze()  # Or each fork's first collection copies the whole heap.
    for order in map(json.loads, sys.stdin.readlines()):
        if child := os.fork():
            os.waitpid(child, 0)
            continue
        try:
            signal.alarm(_CASE_LIMIT_S)
            os.environ.update(order["env"])
            Path(order["outcome"]).write_text(json.dumps(_outcome(decide, order)))
        finally:
            os._exit(0)


def _outcome(decide: Callable[[Capture], str], order: dict[str, Any]) -> dict[str, object]:
    if order["broken"]:
        _break_recording()
    try:
        return {"answer": decide(Capture(order["run_id"], frozenset(order["paths"])))}
    except BaseException as error:
        return {"raised": list(_names_in(error)), "traceback": traceback.format_exc(-3, False)}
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


def _names_in(error: BaseException | None) -> Iterator[str]:
    """The types of an error and its causes. Temporal keeps a cause's type as text, in `type`."""
    while error is not None:
        yield str(getattr(error, "type", None) or type(error).__name__)
        for member in getattr(error, "exceptions", ()):
            yield from _names_in(member)
        error = error.__cause__


if __name__ == "__main__":
    main(sys.argv[1])
