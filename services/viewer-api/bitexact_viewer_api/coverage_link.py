"""How the API asks the coverage service to work."""

import asyncio
from collections.abc import Callable
from time import monotonic

from bitexact_protocol.messages import coverage, subjects
from bitexact_protocol.messages.coverage import Answer, Rebuild, Rebuilt, Refresh
from bitexact_runtime.bus import Bus, BusError
from bitexact_runtime.commands import new_key

_ANSWER_S = 3
_REBUILD_ANSWER_S = 30
# For a service that answers, and has many facts to catch up on.
_PATIENCE_S = 30
_POLL_S = 0.1


async def refresh(bus: Bus) -> str | None:
    """Have the tables brought up to date. Return the replica that answered, if one did."""
    deadline = monotonic() + _PATIENCE_S
    try:
        while True:
            answer = await _ask(bus, Refresh(), _ANSWER_S)
            if answer.finished or monotonic() > deadline:
                return answer.replica
    except BusError:
        return None


async def rebuild(bus: Bus, replica: str, progress: Callable[[int, int], None]) -> Rebuilt:
    """Raises BusError if the replica stops or fails."""
    question = Rebuild(replica, new_key())
    while not (answer := await _ask(bus, question, _REBUILD_ANSWER_S)).finished:
        progress(answer.done, answer.total)
        await asyncio.sleep(_POLL_S)
    if answer.rebuilt is None:
        raise BusError("the rebuild failed; the coverage service's log says why")
    return answer.rebuilt


async def _ask(bus: Bus, question: Refresh | Rebuild, timeout_s: float) -> Answer:
    answer = await bus.request(subjects.COVERAGE, coverage.encode(question), timeout_s)
    return coverage.decode_answer(answer)
