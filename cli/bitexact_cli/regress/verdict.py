"""What a change of model came to, in plain words. No I/O."""

from bitexact_cli.output import counted
from bitexact_cli.regress.comparison import Aspect
from bitexact_cli.regress.results import Summary
from bitexact_cli.replay.outcome import Status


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
