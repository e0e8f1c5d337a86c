"""A wake-up call that is safe to give from anywhere."""

from __future__ import annotations

from threading import Lock


class Bell:
    """Unlike `threading.Event`, ringing takes no lock, so a signal handler cannot deadlock."""

    def __init__(self) -> None:
        self._silent = Lock()
        self._silent.acquire()

    def ring(self) -> None:
        if self._silent.locked():
            try:
                self._silent.release()
            except RuntimeError:  # Another thread rang first.
                return

    def wait(self, timeout_s: float) -> bool:
        """Wait for a ring since the last wait, and say whether there was one."""
        return self._silent.acquire(timeout=timeout_s)
