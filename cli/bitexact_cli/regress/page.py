"""The model-change report, as one HTML file with no script and no outside resource."""

from collections import Counter
from datetime import datetime
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from bitexact_cli.output import counted, printable
from bitexact_cli.regress.results import Summary, in_words
from bitexact_cli.regress.usage import side_by_side
from bitexact_cli.regress.verdict import verdict
from bitexact_cli.replay.outcome import Cause, Finding, Status

_HEADINGS = {
    Cause.CHANGED_CALL: "Another tool, or other arguments",
    Cause.EXTRA_CALL: "A tool call that the record does not have",
    Cause.MISSING_CALL: "A recorded tool call was left out",
    Cause.CHANGED_CHECK: "A check came out differently",
    Cause.CHANGED_DECISION: "The decision changed",
    Cause.CHANGED_ENDING: "The run ended differently",
    Cause.COMMAND_FAILED: "The agent failed after its run",
    Cause.CALL_OUTSIDE_RUN: "The agent made a call outside its run",
    Cause.NO_RUN: "The agent did not start a run",
    Cause.TIMED_OUT: "The agent ran out of time",
    Cause.UNSERVABLE: "The record lacks a value that the agent needs",
    Cause.ONLY_REPORTED: "The record holds only a report of a call",
    Cause.ABSENT_PARENT: "The record is part of another, which is absent",
    Cause.NOT_INTACT: "The record failed verification",
    Cause.UNREADABLE: "The record could not be read",
    Cause.NOTHING_TO_REPLAY: "The record holds nothing to compare",
    Cause.MODEL_FAILED: "A model gave no answer",
    Cause.NO_LIVE_CALL: "The new model was not asked",
}
_ASPECTS = {
    "tools": "Tools chosen",
    "checks": "Outcomes of checks",
    "decision": "Recorded decision",
}
# What needs a reviewer's attention comes first.
_ORDER = (Status.DIVERGED, Status.NOT_REPLAYABLE, Status.NOT_COMPARED, Status.SAME)


def report_page(summary: Summary, made_at: datetime) -> bytes:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    environment.filters.update(counted=counted, in_words=in_words, particulars=_particulars)
    counts, comparisons = summary.counts, summary.comparisons
    results = sorted(summary.results, key=lambda result: _ORDER.index(result.status))
    page = environment.get_template("report.html").render(
        summary=summary,
        model=summary.terms.live_model,
        recorded_models=sorted({name for each in comparisons for name in each.recorded.models}),
        verdict=verdict(summary),
        same=counts[Status.SAME],
        changed=counts[Status.DIVERGED],
        uncompared=len(results) - len(comparisons),
        results=results,
        numbers={result.source: number for number, result in enumerate(results, 1)},
        aspects=_ASPECTS,
        aspect_counts={name: Counter(getattr(c, name) for c in comparisons) for name in _ASPECTS},
        headings=_HEADINGS,
        side_by_side=side_by_side,
        made_at=f"{made_at:%Y-%m-%d %H:%M} UTC",
        release=version("bitexact-platform"),
    )
    return page.encode()


def _particulars(finding: Finding) -> str:
    """What a finding adds to its heading."""
    if finding.cause == Cause.CHANGED_DECISION and finding.step and finding.changes:
        return f"it differs at {finding.changes[0].place}"
    is_of_a_call = finding.cause in (Cause.CHANGED_CALL, Cause.EXTRA_CALL)
    return finding.group if is_of_a_call else finding.what


def _visible(value: object) -> object:
    """Spell out the characters that could hide or reorder text, or that UTF-8 cannot hold."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return "\n".join(map(printable, value.expandtabs(4).splitlines()))
