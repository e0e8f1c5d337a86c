"""The workflows that each run has named. Only a run's opening says so, and rules select by it."""

import sqlite3
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from bitexact_protocol import kinds
from bitexact_protocol.header import Members
from bitexact_runtime.errors import SetupError

_REMEMBERED = 1_000_000
# Nothing is synced: a loss here only makes a workflow unknown, which errs on the safe side.
_SCHEMA = """
PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF;
CREATE TABLE IF NOT EXISTS named (
    run TEXT NOT NULL, exec TEXT NOT NULL, workflow TEXT NOT NULL, ended INTEGER NOT NULL DEFAULT 0,
    UNIQUE (run, exec, workflow)
);
"""


class Workflows:
    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        try:
            path.touch(mode=0o600)
            self._db = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
            self._db.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise SetupError(f"cannot open {path}: {error}; it may be deleted") from None

    def of(self, event: Members[Any]) -> set[str] | None:
        """Note what the event says, and return its run's workflows, or None if they are unknown."""
        if event.kind == kinds.REFUSED:
            return set(filter(None, [event.meta.get("workflow")]))
        with self._lock, suppress(sqlite3.Error):
            self._note(event)
            # An event that names no execution joins one that is open.
            rows = self._db.execute(
                "SELECT workflow FROM named WHERE run = ? AND exec = ?"
                if event.exec
                else "SELECT workflow FROM named WHERE run = ? AND ended = ?",
                (event.run, event.exec or 0),
            ).fetchall()
            if event.kind == kinds.RUN_END:
                self._db.execute(
                    "UPDATE named SET ended = 1 WHERE run = ? AND exec = ?",
                    (event.run, event.exec or ""),
                )
            return {workflow for (workflow,) in rows if workflow} if rows else None
        return None

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _note(self, event: Members[Any]) -> None:
        workflow = event.meta.get("workflow") if event.kind in kinds.IDENTIFYING else None
        if workflow or event.kind == kinds.RUN_META:
            added = self._db.execute(
                "INSERT OR REPLACE INTO named (run, exec, workflow) VALUES (?, ?, ?)",
                (event.run, event.exec or "", workflow or ""),
            )
            oldest = (added.lastrowid or 0) - _REMEMBERED
            self._db.execute("DELETE FROM named WHERE rowid <= ?", (oldest,))
