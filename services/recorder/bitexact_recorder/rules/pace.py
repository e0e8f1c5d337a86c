"""When a wait has really run out: it counts only while what it waits for could have come."""

from dataclasses import dataclass

# A backlog comes in bursts, so it is over only after a pause.
_BACKLOG_LINGERS_S = 1.0


@dataclass
class Pace:
    seal_wait_s: float
    # The most that a backlog adds to a wait.
    backlog_wait_s: float
    reachable_since_s: float
    _backlog_until_s: float = 0

    def observe(self, now_s: float, *, reachable: bool, backlog: bool) -> None:
        if not reachable:
            self.reachable_since_s = now_s
        if backlog:
            self._backlog_until_s = now_s + _BACKLOG_LINGERS_S

    def in_backlog(self, now_s: float) -> bool:
        return now_s < self._backlog_until_s

    def allowance_s(self, now_s: float) -> float | None:
        """How far past its time a run must be to be sealed now, or None if none may be."""
        allowance_s = self.backlog_wait_s if self.in_backlog(now_s) else 0
        if now_s - self.reachable_since_s < self.seal_wait_s + allowance_s:
            return None
        return allowance_s
