import pytest

from bitexact_verifier import AbsentParent, describe
from tests.support.packs import Draft, Run, head_of, whole_run
from tests.verifier.checking import RUN, assert_draft_fails, passed

PARENT = whole_run("loan-41")


def child(entries=3, **changes):
    link = {"chain": PARENT.chain, "count": entries}
    link["hash"] = head_of(PARENT.chain, PARENT.entries[:entries])
    return Run().open().record("fork_linked", link | changes).end().seal()


@pytest.mark.parametrize("entries", range(1, 7))
def test_a_link_matches_its_parent_wherever_that_is_listed(entries):
    for draft in (Draft(PARENT, child(entries)), Draft(child(entries), PARENT)):
        assert passed(draft).absent_parents == []


@pytest.mark.parametrize("changes", [{"count": 2}, {"count": 7}, {"count": 0}, {"hash": "0" * 64}])
def test_a_link_names_another_prefix(changes):
    assert_draft_fails(Draft(child(**changes), PARENT), 8, RUN, 1, "does not match")


@pytest.mark.parametrize("changes", [{"count": "3"}, {"hash": None}, {"chain": "hosts"}])
def test_a_link_is_malformed(changes):
    assert_draft_fails(Draft(child(**changes)), 8, RUN, 1, "does not name")


def test_the_verdict_says_that_the_parent_is_absent():
    verdict = passed(Draft(child()))

    assert verdict.absent_parents == [AbsentParent(RUN, 1, PARENT.chain)]
    assert "1 absent fork parent" in verdict.summary
    assert f"{PARENT.chain!r} is absent" in describe(verdict)
