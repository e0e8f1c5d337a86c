import pytest

import bitexact


def test_a_child_may_open_inside_its_parent_and_names_that_execution(collector):
    with bitexact.run("job-1") as parent:
        planned = parent.record_context("plan", 1)
        for named in (parent, parent.ref, "job-1"):
            with bitexact.fork(named, planned, run_id="job-1-critic", agent_id="critic"):
                bitexact.record_context("inside", 2)
        bitexact.record_context("after", 3)

    execution = parent.ref.partition("/")[2]
    link = {"source_run": "job-1", "source_exec": execution, "at_event": planned}
    assert [event["meta"] for event in collector.events("fork")] == [link] * 3
    runs = {event["meta"]["name"]: event["run"] for event in collector.events("context")}
    assert runs == {"plan": "job-1", "inside": "job-1-critic", "after": "job-1"}
    assert collector.gaps() == []


def test_a_stored_run_is_forked_by_its_name_and_the_child_needs_no_id(collector):
    with bitexact.fork("loan-42", 3) as child:
        pass

    assert child.id.startswith("loan-42-fork-")
    assert collector.kinds() == ["run_meta", "fork", "run_end"]
    assert collector.only("fork")["meta"] == {"source_run": "loan-42", "at_step": 3}


@pytest.mark.parametrize(
    ("parent", "step", "field"),
    [
        ("a b", 1, "parent_run"),
        (None, 1, "parent_run"),
        ("p", -1, "at_step"),
        ("p", True, "at_step"),
    ],
)
def test_a_link_that_cannot_be_stated_is_a_gap(collector, monkeypatch, parent, step, field):
    with bitexact.fork(parent, step, run_id="child"):
        pass

    assert collector.kinds() == ["run_meta", "gap", "run_end"]
    assert collector.only("gap")["meta"]["field"] == field
    monkeypatch.setenv("BITEXACT_FAILURE_MODE", "strict")
    with pytest.raises(ValueError, match=field), bitexact.fork(parent, step, run_id="child"):
        pass
