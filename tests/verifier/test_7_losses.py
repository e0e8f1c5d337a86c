import pytest

from bitexact_verifier import Gap
from tests.support.packs import SOURCE, Draft, Run, whole_run
from tests.verifier.checking import RUN, WORKER, assert_draft_fails, assert_fails, passed, verify

SWEEPER = "00000000000000c3"


def lost(first, last, source=SOURCE):
    return {"cause": "events_lost", "source": source, "first": first, "last": last}


def abandoned(source):
    return {"cause": "source_abandoned", "source": source}


def report_gone(run, source, last):
    return run.add("source_gone", {"source": source, "last": last}, source=SWEEPER, end=True)


def test_an_event_occurs_twice():
    run = Run().open().call().call(seq=1).end().seal()
    assert_draft_fails(Draft(run), 7, RUN, 2, f"{SOURCE}:1 occurs twice")


def test_an_event_occurs_again_after_its_source_ended():
    run = Run().open().call().end().call(seq=1).seal()
    assert_draft_fails(Draft(run), 7, RUN, 3, "twice")


@pytest.mark.parametrize("members", [{"source": None, "seq": 0}, {"seq": -1}, {"source": "a"}])
def test_an_event_has_no_id(members):
    assert_draft_fails(Draft(Run().open().call(**members)), 7, RUN, 1, "source")


def test_an_event_follows_the_seal():
    assert_draft_fails(Draft(whole_run().call()), 7, RUN, 6, "follows the seal at step 5")


def test_a_second_seal_follows_the_seal():
    assert_draft_fails(Draft(whole_run().seal()), 7, RUN, 6, "follows the seal")


def test_a_seal_passes_over_missing_numbers():
    run = Run().open().call(seq=4).end().seal()
    assert_draft_fails(Draft(run), 7, RUN, 3, "numbers 1-3 are missing")


@pytest.mark.parametrize(
    "gap", [lost(1, 2), lost(2, 3), lost(3, 1), lost(1, "3"), lost(1, 3) | {"cause": "overflow"}]
)
def test_a_gap_does_not_cover_every_missing_number(gap):
    run = Run().open().call(seq=4).end().record("gap", gap).seal()
    assert_draft_fails(Draft(run), 7, RUN, 4, "missing")


def test_a_gap_is_about_another_source():
    run = Run().open().call(seq=2).end().record("gap", lost(0, 1, WORKER)).seal()
    assert_draft_fails(Draft(run), 7, RUN, 4, "number 1 is missing")


def test_a_hosts_gap_covers_nothing():
    run = Run().open().add("gap", lost(1, 1), seq=2).end().seal()
    assert_draft_fails(Draft(run), 7, RUN, 3, "number 1 is missing")


def test_a_source_never_ended():
    run = Run().open().call(source=WORKER).end().seal()
    assert_draft_fails(Draft(run), 7, RUN, 3, f"source {WORKER} never ended")


def test_the_opening_source_is_gone_but_not_declared_abandoned():
    run = report_gone(Run().call(source=WORKER, end=True).open(), SOURCE, 0)
    assert_draft_fails(Draft(run.seal()), 7, RUN, 3, f"source {SOURCE} never ended")


def test_a_gone_source_wrote_more_than_arrived():
    run = report_gone(Run().open().call(source=WORKER), WORKER, 2).end().seal()
    assert_draft_fails(Draft(run), 7, RUN, 4, "numbers 1-2 are missing")


def test_being_abandoned_does_not_cover_missing_numbers():
    run = Run().open().call(seq=2).record("gap", abandoned(SOURCE)).seal()
    assert_draft_fails(Draft(run), 7, RUN, 3, "number 1 is missing")


def test_events_may_arrive_in_any_order():
    run = Run().call(seq=2).add("run_end", seq=3, end=True).add("run_meta", seq=0).call().seal()
    assert passed(Draft(run)).sealed


def test_a_worker_that_is_gone_needs_no_gap_even_if_it_sent_a_run_meta():
    run = Run().open().add("run_meta", source=WORKER)
    passed(Draft(report_gone(run, WORKER, 0).end().seal()))


def test_declared_losses_are_counted_and_listed():
    run = Run().open().add("gap", {"cause": "oversize", "where": "collector"}, via="collector")
    report_gone(run.call(seq=4), SOURCE, 6)
    draft = Draft(
        run.record("gap", lost(2, 3))
        .record("gap", lost(5, 6))
        .record("gap", abandoned(SOURCE))
        .seal()
    )

    verdict = passed(draft, exit_code=3)

    assert (verdict.counts.gaps, verdict.counts.missing_numbers) == (4, 4)
    assert verdict.gaps[:2] == [
        Gap(RUN, 1, "oversize", "collector"),
        Gap(RUN, 4, "events_lost", None),
    ]
    assert verdict.summary.endswith("with 4 declared gaps, 4 missing numbers")
    assert verify(draft, allow_gaps=True).exit_code == 0


def test_an_unsealed_run_passes_unless_a_seal_is_required():
    draft = Draft(Run().open().call())

    verdict = passed(draft)

    assert (verdict.sealed, verdict.runs[0].sealed) == (False, False)
    assert "1 unsealed run" in verdict.summary
    assert_fails(verify(draft, require_sealed=True, allow_gaps=True), 7, RUN, None, "unsealed")


def test_an_unsealed_run_with_missing_numbers_is_incomplete():
    verdict = passed(Draft(Run().open().call(seq=2**53 - 1)), exit_code=3)
    assert verdict.counts.missing_numbers == 2**53 - 2
