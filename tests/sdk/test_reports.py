"""The guard and the rule for duplicates that every adapter shares."""

import threading
from time import time_ns

import openai
import pytest

import bitexact
from bitexact import _reports as reports
from bitexact._reporter import Reporter
from bitexact._sightings import MODEL, PROXY, TOOL, WRAPPER, Call, Sightings


@bitexact.record_tool
def lookup(claim, limit=5):
    return f"found {claim}"


def tool_report(since_ns, name="lookup", **args):
    call = Call(TOOL, since_ns, names=(name,), args=args)
    return reports.tool_call(name, args, "found", call=call)


def sources(collector, *kinds):
    return [event["via"] for event in collector.events() if event["kind"] in kinds]


def elsewhere(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def test_a_report_is_asserted_and_names_its_reporter(collector):
    report = reports.tool_call("x" * 999, {"a": 1}, error=KeyError("k"), call=None, id=None, n=2)
    with bitexact.run("r"):
        Reporter("acme").report(report._replace(hash_only=("args", "result")))
    event = collector.only("tool_call")
    assert (event["prov"], event["via"], event["reported_by"]) == ("asserted", "acme", "acme")
    assert event["meta"] == {"tool": "x" * 256, "status": "error", "n": 2}
    assert event["fields"] == {"args": {"a": 1}, "error": {"type": "KeyError", "message": "'k'"}}
    assert event["custody"] == {"args": "hash-only"}


def test_each_observed_call_cancels_one_report_of_each_reporter(collector):
    one, other, since = Reporter("one"), Reporter("other"), time_ns()
    with bitexact.run("r"):
        lookup(7), lookup(7)
        for reporter in (one, other):
            for _ in range(3):
                reporter.report(tool_report(since, claim=7))
    assert sources(collector, "tool_call") == ["sdk-python", "sdk-python", "one", "other"]


@pytest.mark.parametrize(
    ("name", "args", "is_kept"),
    [
        ("lookup", {"claim": "7"}, False),
        ("lookup", {"claim": 7.0, "extra": 1}, False),
        ("lookup", {}, False),
        ("lookup", {"claim": 8}, True),
        ("search", {"claim": 7}, True),
    ],
)
def test_a_report_of_another_call_is_kept(collector, name, args, is_kept):
    with bitexact.run("r"):
        since = time_ns()
        lookup(7)
        assert bool(Reporter("one").report(tool_report(since, name, **args))) is is_kept


def test_a_call_from_before_the_report_began_cancels_nothing(collector):
    with bitexact.run("r"):
        lookup(7)
        assert Reporter("one").report(tool_report(time_ns(), claim=7))


@pytest.mark.parametrize(("response_id", "is_kept"), [(None, False), ("chatcmpl-other", True)])
def test_a_model_report_meets_the_observed_response(collector, model, response_id, is_kept):
    with bitexact.run("r", upstream=model.url) as run:
        call = Call(MODEL, time_ns(), response_id=response_id)
        client = openai.OpenAI(base_url=f"{run.base_url}/v1", api_key="test")
        client.chat.completions.create(model="gpt-4o", messages=[])
        report = reports.model("openai", "gpt-4o", tokens={}, call=call)
        assert bool(Reporter("one").report(report)) is is_kept


def test_failed_attempts_and_calls_under_way_do_not_cancel_an_answer():
    sightings = Sightings()
    sightings.saw_model_call(1).failed = True
    sightings.saw_model_call(2)
    assert not sightings.cancels(Call(MODEL, 0), "one")
    assert [sightings.cancels(Call(MODEL, 0, failed=True), "one") for _ in "abc"] == [1, 1, 0]


def test_overlapping_reports_all_find_their_call():
    sightings = Sightings()
    for started in (6, 1):
        sightings.saw_tool(WRAPPER, started, "t", None)
    assert sightings.cancels(Call(TOOL, 0, 7, ("t",)), "one")
    assert sightings.cancels(Call(TOOL, 5, 9, ("t",)), "one")


def test_only_a_proxy_outranks_a_wrapper():
    sightings, call = Sightings(), Call(TOOL, 0, names=("t",))
    sightings.saw_tool(WRAPPER, 1, "t", None)
    assert not sightings.cancels(call, "wrapper", WRAPPER)
    sightings.saw_tool(PROXY, 1, "t", None)
    assert sightings.cancels(call, "wrapper", WRAPPER)


def test_a_report_that_carries_no_run_is_declared_on_each_open_one(collector):
    reporter = Reporter("one")
    with bitexact.run("r"):
        elsewhere(lambda: reporter.report(tool_report(0)))
    assert collector.gaps() == [("run_context_lost", "one:tool_call")]


def test_a_reporter_stays_with_its_run_only_while_that_is_open(collector):
    with bitexact.run("first"):
        reporter = Reporter("one", stays=True)
        elsewhere(lambda: reporter.report(tool_report(0)))
    with bitexact.run("second"):
        reporter.report(tool_report(0))
    assert [event["run"] for event in collector.events("tool_call")] == ["first", "second"]


def test_an_adapters_failure_is_a_gap(collector):
    collector.expects_own_failures = True
    with bitexact.run("r"), Reporter("one").guard("one:hook"):
        raise KeyError
    assert collector.gaps() == [("unclassified", "one:hook")]


def test_an_adapters_failure_raises_in_strict_mode(collector, strict):
    collector.expects_own_failures = True
    with bitexact.run("r"), pytest.raises(bitexact.CaptureGap), Reporter("one").guard("one:hook"):
        raise KeyError
