"""Runs agents out of sight, each in a process group of its own, and leaves none behind."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from threading import Lock
from typing import IO

from bitexact_cli.errors import CommandError

_TAIL_BYTES = 4096
_GRACE_S = 2.0


@dataclass(frozen=True)
class Exit:
    # None if the agent ran out of time.
    code: int | None
    # The end of its standard output and error, as they were interleaved.
    output: str


class Agents:
    """Any thread may call `run`."""

    def __init__(self, command: Sequence[str], timeout_s: float | None) -> None:
        self.timeout_s = timeout_s
        self._command = command
        self._lock = Lock()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._is_stopped = False

    def run(self, env: Mapping[str, str]) -> Exit:
        """`env` comes on top of this process's. Raises CommandError if the agent cannot start."""
        with tempfile.TemporaryFile() as output:
            process = self._start(env, output)
            try:
                code = process.wait(self.timeout_s)
            except subprocess.TimeoutExpired:
                code = None
            finally:
                _end([process])
                with self._lock:
                    self._running.remove(process)
            output.seek(max(0, output.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return Exit(code, output.read(_TAIL_BYTES).decode(errors="replace"))

    def stop(self) -> None:
        """End every agent, and start no more."""
        with self._lock:
            self._is_stopped = True
            running = list(self._running)
        _end(running)

    def _start(self, env: Mapping[str, str], output: IO[bytes]) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._is_stopped:
                raise CommandError("the replays were stopped")
            try:
                process = subprocess.Popen(
                    self._command,
                    # Or the last words of an agent that is ended would be lost in its buffer.
                    env={"PYTHONUNBUFFERED": "1", **os.environ, **env},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except OSError as error:
                raise CommandError(f"cannot run {self._command[0]}: {error.strerror}") from None
            self._running.add(process)
        return process


def _end(leaders: Collection[subprocess.Popen[bytes]]) -> None:
    """Ask first, so that a launcher can take down what it started elsewhere."""
    try:
        _signal_groups(leaders, signal.SIGTERM)
        deadline = time.monotonic() + _GRACE_S
        for leader in leaders:
            with suppress(subprocess.TimeoutExpired):
                leader.wait(max(0, deadline - time.monotonic()))
    finally:
        _signal_groups(leaders, signal.SIGKILL)
    for leader in leaders:
        leader.wait()


def _signal_groups(leaders: Collection[subprocess.Popen[bytes]], number: int) -> None:
    for leader in leaders:
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for zombies.
            os.killpg(leader.pid, number)
