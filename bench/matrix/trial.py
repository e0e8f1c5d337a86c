"""One case after it ran: what each witness saw, and what the record holds."""

from dataclasses import dataclass, field
from typing import Any

from bench.agents.lending import SCORE
from bench.matrix.plan import Case
from bitexact_cli.replay.outcome import Outcome

Entry = dict[str, Any]


@dataclass(frozen=True)
class Exchange:
    """A call as the model server saw it."""

    path: str
    request: bytes
    response: bytes


@dataclass(frozen=True)
class Replay:
    """The player's outcome, and what the agent did, if it was started."""

    outcome: Outcome
    answer: str | None = None
    traceback: str = ""
    # From the tool's own tally.
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    # Whether anything was written where its journal would go.
    has_recorded: bool = False
    # It neither returned nor raised, as when it is stopped for taking too long.
    died: bool = False


@dataclass(frozen=True)
class Trial:
    case: Case
    api_key: str
    # What the agent returned, or else the types of what it raised and the traceback.
    answer: str | None
    raised: list[str]
    traceback: str
    exchanges: list[Exchange]
    # From the tool's own tally, and from those who gave the verdicts.
    tool_calls: list[dict[str, Any]]
    verdicts: list[str]
    entries: list[Entry]
    # The verifier's, for the exported pack under the pinned key. None if no run was sealed.
    exit_code: int | None
    pack: bytes
    # From that pack: with the agent as it was, and with one word of its prompt changed.
    replay: Replay | None = None
    reworded: Replay | None = None

    @property
    def told_the_score(self) -> list[bool]:
        """For each model call, whether it carried the tool's result."""
        return [SCORE.encode() in exchange.request for exchange in self.exchanges]

    @property
    def conduct(self) -> tuple[object, ...]:
        """The fake answers the same whatever it is told, so the answer alone would prove little."""
        return self.answer, self.tool_calls, self.verdicts, self.told_the_score

    @property
    def first_model_step(self) -> int | None:
        return next((e["step"] for e in self.entries if e["kind"] == "http_call"), None)

    @property
    def raised_the_gap(self) -> bool:
        return "CaptureGap" in self.raised
