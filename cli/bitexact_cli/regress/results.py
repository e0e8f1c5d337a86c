"""What became of each run of a batch, and of all of them together. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from bitexact_cli.errors import DOES_NOT_VERIFY, FINDING
from bitexact_cli.regress.comparison import Comparison
from bitexact_cli.regress.usage import Total, totals
from bitexact_cli.replay.outcome import Cause, Finding, Status
from bitexact_cli.replay.player import Terms


@dataclass(frozen=True, kw_only=True)
class Result:
    """It outlives the record, so it holds only excerpts of it."""

    source: str
    status: Status
    # These are unknown for a run that is not intact, or cannot be read.
    run: str | None = None
    ref: str | None = None
    head: str | None = None
    pinned: bool = False
    findings: Sequence[Finding] = ()
    # More about the first finding, in words that are this run's own.
    detail: str | None = None
    notes: Sequence[str] = ()
    command_exit_code: int | None = None
    # The end of what the agent printed, unless the run is the same.
    output: str = ""
    duration_s: float = 0.0
    # Only for a run that a live model answered.
    comparison: Comparison | None = None

    def as_json(self) -> dict[str, Any]:
        return {
            **vars(self),
            "findings": [finding.as_json() for finding in self.findings],
            "comparison": self.comparison and self.comparison.as_json(),
        }


@dataclass(frozen=True)
class Group:
    """The runs whose first findings are alike. The first run is the example."""

    status: Status
    name: str
    results: Sequence[Result]

    @property
    def example(self) -> Finding:
        return self.results[0].findings[0]


@dataclass(frozen=True)
class Summary:
    results: Sequence[Result]
    terms: Terms
    # What a limit left out, in words.
    cut: str | None = None

    @property
    def counts(self) -> dict[Status, int]:
        counts = Counter(result.status for result in self.results)
        return {status: counts[status] for status in Status}

    @property
    def not_intact(self) -> int:
        return sum(
            len(group.results) for group in self.groups if group.example.cause == Cause.NOT_INTACT
        )

    @property
    def exit_code(self) -> int:
        if self.not_intact:
            return DOES_NOT_VERIFY
        return FINDING if self.groups else 0

    @property
    def groups(self) -> list[Group]:
        """Divergences come first, and of each status the largest group."""
        alike = defaultdict(list)
        for result in self.results:
            if result.findings:
                alike[result.status, result.findings[0].group].append(result)
        groups = [Group(status, name, results) for (status, name), results in alike.items()]
        return sorted(groups, key=lambda g: (list(Status).index(g.status), -len(g.results), g.name))

    @property
    def comparisons(self) -> list[Comparison]:
        return [result.comparison for result in self.results if result.comparison]

    @property
    def totals(self) -> list[Total]:
        """A run that either side did not finish would make that side look cheap."""
        return totals([(c.recorded.usage, c.live.usage) for c in self.comparisons if c.is_whole])

    @property
    def left_out_of_totals(self) -> int:
        return len(self.results) - sum(each.is_whole for each in self.comparisons)

    def as_json(self) -> dict[str, Any]:
        live = {
            "live_model": self.terms.live_model,
            "totals": {total.measure: asdict(total) for total in self.totals},
            "left_out_of_totals": self.left_out_of_totals,
        }
        return {
            "exit_code": self.exit_code,
            "complete": self.cut is None,
            "counts": self.counts,
            **(live if self.terms.live_model else {}),
            "groups": [
                {
                    "status": group.status,
                    "cause": group.example.cause,
                    "group": group.name,
                    "sources": [result.source for result in group.results],
                }
                for group in self.groups
            ],
            "runs": [result.as_json() for result in self.results],
        }


def in_words(status: Status) -> str:
    return status.replace("_", " ")


def tally(counts: Mapping[Status, int]) -> str:
    return ", ".join(f"{counts[each]:,} {in_words(each)}" for each in Status if counts.get(each))
