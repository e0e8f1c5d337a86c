"""What happens at exit and at a fork. Imported by the first run, and not before."""

from __future__ import annotations

import atexit
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from bitexact._context import OPEN, forget_pins
from bitexact._delivery import process
from bitexact._delivery.backlog import Backlog
from bitexact._executors import carry_runs_into_executors

if TYPE_CHECKING:
    from bitexact._replay.player import Player, Telling

_prepared_pid = 0


def backlog(player: Player | None = None) -> Backlog | Telling:
    """Return where events go: to the journal or, in a replay, only to its player."""
    global _prepared_pid
    if _prepared_pid != os.getpid():
        _prepared_pid = os.getpid()
        _finish_before_a_worker_exits()
    carry_runs_into_executors()
    return process.backlog() if player is None or player.records else player.telling()


def _finish_before_a_worker_exits() -> None:
    """A multiprocessing worker leaves through `os._exit`, which skips `atexit`."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        from multiprocessing.util import Finalize

        Finalize(None, _finish, exitpriority=-1000)


def _finish() -> None:
    for recording in list(OPEN):
        if (
            recording.inherited
        ):  # Its `with` block is the parent's, so the child may never leave it.
            with suppress(Exception):
                recording.close(None)
    process.finish()


def _before_fork() -> None:
    for recording in list(OPEN):
        recording.shared = True
    process.before_fork()


def _after_fork_in_child() -> None:
    process.after_fork_in_child()
    forget_pins()
    for recording in OPEN:
        recording.become_inherited()


atexit.register(_finish)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=process.after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
