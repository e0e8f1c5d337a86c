"""The model-change report, as one HTML file with no script and no outside resource."""

from collections import Counter
from datetime import datetime
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from bitexact_cli.output import counted, printable
from bitexact_cli.regress.comparison import Aspect
from bitexact_cli.regress.results import Summary, in_words
from bitexact_cli.regress.usage import side_by_side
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


def verdict(summary: Summary) -> list[str]:
    """The headline, and then all that qualifies it."""
    model, comparisons = summary.terms.live_model, summary.comparisons
    changed, compared = summary.counts[Status.DIVERGED], counted(len(comparisons), "run")
    if not comparisons:
        said = [f"No run could be compared, so this report says nothing about {model}."]
    elif changed:
        said = [
            f"With {model}, the agent behaved differently in {changed:,} of {compared} compared."
        ]
    else:
        said = [f"With {model}, no change of behaviour was found in the {compared} compared."]
    if decided := sum(each.decision == Aspect.CHANGED for each in comparisons):
        said.append(f"The recorded decision changed in {counted(decided, 'run')}.")
    if unreached := sum(each.decision == Aspect.NOT_REACHED for each in comparisons):
        said.append(f"{counted(unreached, 'run')} stopped before a decision could be compared.")
    if withheld := sum(each.decision == Aspect.WITHHELD for each in comparisons):
        said.append(f"The record withholds values of the decision in {counted(withheld, 'run')}.")
    if undecided := sum(each.decision == Aspect.NONE for each in comparisons):
        said.append(
            f"{counted(undecided, 'run')} recorded no decision, so only reading the answers can "
            "tell whether the conclusion changed."
        )
    if comparisons and (uncompared := len(summary.results) - len(comparisons)):
        said.append(f"{counted(uncompared, 'more run')} could not be compared.")
    if summary.not_intact:
        said.append(f"{counted(summary.not_intact, 'record')} failed verification.")
    if summary.cut:
        said.append(f"A limit cut the selection: {summary.cut}.")
    return said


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
