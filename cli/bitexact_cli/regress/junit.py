"""A batch as JUnit XML: a divergence is a failure, and no verdict is an error. No I/O."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from bitexact_cli.output import printable
from bitexact_cli.regress.results import Result, Summary
from bitexact_cli.regress.text import cut_in_words, result_lines
from bitexact_cli.replay.outcome import Status

_SUITE = "bitexact.regress"


def junit_xml(summary: Summary) -> bytes:
    """XML cannot hold most control characters, even escaped, so all text is made printable."""
    counts = summary.counts
    figures = {
        "name": _SUITE,
        "tests": str(len(summary.results)),
        "failures": str(counts[Status.DIVERGED]),
        "errors": str(counts[Status.NOT_REPLAYABLE] + counts[Status.NOT_COMPARED]),
        "time": f"{sum(result.duration_s for result in summary.results):.3f}",
    }
    suites = Element("testsuites", figures)
    suite = SubElement(suites, "testsuite", figures, skipped="0")
    suite.extend(map(_case, summary.results))
    if summary.cut:
        SubElement(suite, "system-out").text = cut_in_words(summary)
    indent(suites)
    xml: bytes = tostring(suites, encoding="utf-8", xml_declaration=True)
    return xml + b"\n"


def _case(result: Result) -> Element:
    name, time = printable(result.source), f"{result.duration_s:.3f}"
    case = Element("testcase", classname=_SUITE, name=name, time=time)
    if result.findings:
        first = result.findings[0]
        tag = "failure" if result.status == Status.DIVERGED else "error"
        fault = SubElement(case, tag, message=printable(first.group), type=first.cause.value)
        fault.text = _text(result_lines(result))
    signer = "pinned" if result.pinned else "not pinned"
    said = [f"run {result.ref}, head {result.head}, signer {signer}"] if result.head else []
    said += [*(f"note: {note}" for note in result.notes), *result.output.splitlines()]
    if said:
        SubElement(case, "system-out").text = _text(said)
    return case


def _text(lines: Iterable[str]) -> str:
    return "\n".join(map(printable, lines))
