import pytest

from bitexact_verifier import verify_evidence
from tests.support.packs import Draft, entry, head_of, whole_run
from tests.verifier.checking import CUSTODY, RUN, assert_fails, passed, verify


def exported(run, count):
    return entry("exported", {"count": count, "head": head_of(RUN, run.entries[:count])})


def test_the_custody_chain_is_left_out_which_only_the_store_may_do():
    run = whole_run()
    run.exported = None

    assert_fails(verify(Draft(run)), 4, RUN, None, "is missing")
    assert verify_evidence(Draft(run).store()).exit_code == 0


def test_the_export_is_not_on_the_custody_chain():
    run = whole_run()
    run.exported, run.custody = None, [entry("recorder.hold_placed")]
    assert_fails(verify(Draft(run)), 4, RUN, None, "no `exported` entry")


@pytest.mark.parametrize("change", [{"count": 5}, {"count": 6.0}, {"head": "0" * 64}, {"head": []}])
def test_the_export_names_another_count_or_head(change):
    run = whole_run()
    run.exported = change
    assert_fails(verify(Draft(run)), 4, CUSTODY, 0, "another count or head")


def test_only_the_last_export_counts():
    run = whole_run()
    run.exported, run.custody = None, [exported(run, 3), exported(run, 6)]
    passed(Draft(run))

    run.custody.reverse()
    assert_fails(verify(Draft(run)), 4, CUSTODY, 1, "another count or head")


def test_an_event_after_the_seal_is_late():
    run = whole_run()
    run.custody = [run.event("tool_call", {"tool": "late"}, {"result": 1})]

    verdict = passed(Draft(run), exit_code=3)

    assert (verdict.counts.late_events, verdict.runs[0].late_events) == (1, 1)


def test_a_custody_chain_may_stand_without_its_run():
    verdict = passed(Draft(ledgers={CUSTODY: [entry("purged", {"count": 6, "head": "0" * 64})]}))
    assert (verdict.counts.chains, verdict.runs, verdict.sealed) == (1, [], False)
