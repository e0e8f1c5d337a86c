"""A batch's summary for a terminal. No I/O."""

from collections import Counter
from collections.abc import Iterator

from bitexact_cli.output import counted
from bitexact_cli.regress.results import Group, Result, Summary, in_words, tally
from bitexact_cli.regress.verdict import verdict
from bitexact_cli.replay.outcome import Cause
from bitexact_cli.replay.report import lines_of

_MAX_NAMED = 10
_MAX_NOTES = 10
_OUTPUT_LINES = 6
# Each of these runs has a fault of its own, and is named with it.
_NAMED_ONE_BY_ONE = (Cause.NOT_INTACT, Cause.UNREADABLE)
# The finding says all, and the agent's traceback would only repeat it.
_ONE_LINE_OF_OUTPUT = (Cause.CHANGED_CALL, Cause.EXTRA_CALL, Cause.MODEL_FAILED, Cause.UNSERVABLE)


def summary_lines(summary: Summary) -> Iterator[str]:
    for group in summary.groups:
        yield f"{counted(len(group.results), 'run')} {in_words(group.status)}: {group.name}"
        yield from (f"  {line}" for line in _group_lines(group))
        yield ""
    if summary.left_out_of_totals < len(summary.results):
        yield from _total_lines(summary)
        yield ""
    notes = Counter(note for result in summary.results for note in result.notes)
    for note, count in notes.most_common(_MAX_NOTES):
        yield f"note, for {counted(count, 'run')}: {note}"
    if len(notes) > _MAX_NOTES:
        yield f"--json has {counted(len(notes) - _MAX_NOTES, 'more note')}"
    if unpinned := sum(bool(each.head) and not each.pinned for each in summary.results):
        yield f"note, for {counted(unpinned, 'run')}: the signer is not pinned"
    if summary.cut:
        yield f"note: {cut_in_words(summary)}"
    if summary.terms.live_model:
        yield " ".join(verdict(summary))
    yield f"{counted(len(summary.results), 'run')}: {tally(summary.counts)}"


def cut_in_words(summary: Summary) -> str:
    return f"{summary.cut}; --limit 0 replays all"


def result_lines(result: Result, most_findings: int | None = None) -> Iterator[str]:
    for finding in result.findings[:most_findings]:
        yield from lines_of(finding)
    if result.detail:
        yield result.detail


def _group_lines(group: Group) -> Iterator[str]:
    example, others = group.results[0], group.results[1:]
    if group.example.cause in _NAMED_ONE_BY_ONE:
        yield from (f"{result.source}: {result.detail}" for result in group.results)
        return
    yield example.source
    yield from (f"  {line}" for line in result_lines(example, most_findings=3))
    if output := example.output.rstrip().splitlines():
        shown = 1 if group.example.cause in _ONE_LINE_OF_OUTPUT else _OUTPUT_LINES
        yield "  The agent's output ends:"
        yield from (f"  | {line}" for line in output[-shown:])
    if others:
        more = len(others) - _MAX_NAMED
        names = ", ".join(result.source for result in others[:_MAX_NAMED])
        yield f"Likewise: {names}" + (f", and {more:,} more that --json names" if more > 0 else "")


def _total_lines(summary: Summary) -> Iterator[str]:
    rows = [("", "RECORDED", "LIVE", "CHANGE", "RUNS")]
    rows += [(*total.cells, f"{total.runs:,}") for total in summary.totals]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        yield "  ".join([name.ljust(first), *map(str.rjust, cells, widths)])
    if left_out := summary.left_out_of_totals:
        yield f"These totals leave out {counted(left_out, 'run')}, cut short or not compared."
