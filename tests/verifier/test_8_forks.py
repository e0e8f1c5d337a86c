import pytest

from bitexact_protocol.chain import genesis
from bitexact_verifier import AbsentParent, Edge, Trust, cli, describe, to_json
from tests.support.packs import EXEC, SOURCE, Draft, Run, head_of, whole_run
from tests.verifier.checking import (
    CUSTODY,
    RUN,
    assert_draft_fails,
    assert_fails,
    passed,
    places,
    verify,
)

PARENT = whole_run("loan-41")
ASKED = {"source_run": "loan-41", "at_step": 3}


def link_to(parent, entries):
    prefix = parent.entries[:entries]
    head = head_of(parent.chain, prefix) if prefix else genesis(parent.chain).hex()
    return {"chain": parent.chain, "count": entries, "hash": head}


def forked(meta=ASKED, run="loan-42"):
    return Run(run).open().add("fork", meta)


def child(entries=3, asked=None, parent=PARENT, run="loan-42", **changes):
    """Its fork event is step 1, and its link step 2."""
    asked = asked or {"source_run": parent.id, "at_step": changes.get("count", entries)}
    return forked(asked, run).record("fork_linked", link_to(parent, entries) | changes).end().seal()


@pytest.mark.parametrize("entries", range(7))
def test_a_link_matches_its_parent_wherever_that_is_listed(entries):
    head = link_to(PARENT, entries)["hash"]
    for draft in (Draft(PARENT, child(entries)), Draft(child(entries), PARENT)):
        verdict = passed(draft)
        assert verdict.absent_parents == []
        assert verdict.edges == [Edge(RUN, 2, PARENT.chain, entries, head, "matches", None)]


@pytest.mark.parametrize(
    "asked",
    [
        ASKED | {"source_exec": EXEC, "served": True},
        ASKED | {"source_run": f"loan-41-{EXEC[:8].upper()}", "source_exec": None},
        ASKED | {"source_run": f"loan-41/{EXEC}"},
        {"source_run": "loan-41", "at_event": f"{SOURCE}:2"},
    ],
)
def test_a_fork_names_its_parent_and_point_in_any_way(asked):
    assert passed(Draft(child(asked=asked), PARENT)).edges[0].state == "matches"


@pytest.mark.parametrize("changes", [{"count": 2}, {"count": 7}, {"count": 0}, {"hash": "0" * 64}])
def test_a_link_names_another_prefix(changes):
    assert_draft_fails(Draft(child(**changes), PARENT), 8, RUN, 2, "does not match")


@pytest.mark.parametrize("changes", [{"count": "3"}, {"hash": None}, {"chain": "hosts"}])
def test_a_link_is_malformed(changes):
    assert_draft_fails(Draft(child(**changes)), 8, RUN, 2, "does not name")


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        (ASKED | {"source_run": "loan-40"}, "another parent"),
        (ASKED | {"source_run": "loan-41-00000000"}, "another parent"),
        (ASKED | {"source_exec": "0" * 16}, "another parent"),
        (ASKED | {"at_step": 2}, "another count"),
        ({"source_run": "loan-41"}, "no well-formed fork event"),
    ],
)
def test_a_link_disagrees_with_the_fork_event_with_or_without_the_parent(asked, cause):
    for others in ([PARENT], []):
        assert_draft_fails(Draft(child(asked=asked), *others), 8, RUN, 2, cause)


@pytest.mark.parametrize("entries", [0, 2, 4, 6])
def test_a_link_ends_in_another_event_than_the_fork_named(entries):
    run = child(entries, {"source_run": "loan-41", "at_event": f"{SOURCE}:2"})
    assert_draft_fails(Draft(run, PARENT), 8, RUN, 2, "do not end in the event")


def test_a_link_that_nobody_asked_for():
    link = link_to(PARENT, 3)
    unasked = Run().open().record("fork_linked", link)
    assert_draft_fails(Draft(unasked, PARENT), 8, RUN, 1, "no well-formed fork event")
    twice = forked().record("fork_linked", link).record("fork_linked", link)
    assert_draft_fails(Draft(twice, PARENT), 8, RUN, 3, "has a link already")


@pytest.mark.parametrize("size", [1, 2, 3])
def test_no_run_is_its_own_ancestor(size):
    ring = [child(0, parent=Run(f"r{(n + 1) % size}"), run=f"r{n}") for n in range(size)]
    verdict = verify(Draft(child(0, parent=ring[0]), *ring))

    assert sorted(places(verdict)) == [(8, run.chain, 2) for run in ring]
    assert "its own ancestor" in verdict.summary


def test_the_verdict_says_that_the_parent_is_absent():
    verdict = passed(Draft(child()))

    assert verdict.absent_parents == [AbsentParent(RUN, 2, PARENT.chain)]
    assert "1 absent fork parent" in verdict.summary
    assert f"{PARENT.chain!r} is absent" in describe(verdict)


def test_provenance_is_verified_only_with_a_pinned_key():
    middle = child()
    draft = Draft(child(4, parent=middle, run="loan-43"), middle, PARENT)

    pinned = verify(draft, provenance=True)
    assert (pinned.exit_code, pinned.status, pinned.provenance) == (0, "verified", True)
    assert pinned.summary.endswith("provenance: 2 fork links, authenticated by the pinned key")
    assert f"{RUN} continues the first 3 entries of {PARENT.chain}" in describe(pinned)

    unpinned = verify(draft, Trust(), provenance=True)
    assert (unpinned.exit_code, unpinned.edges) == (0, pinned.edges)
    assert "2 fork links, structural and not authenticated" in describe(unpinned)
    assert "verified" not in (describe(unpinned) + to_json(unpinned)).lower()


def test_provenance_of_a_run_that_is_no_fork():
    verdict = verify(Draft(PARENT), provenance=True)
    assert (verdict.exit_code, verdict.edges) == (0, [])
    assert verdict.summary.endswith("no run here is a fork")


def test_provenance_fails_an_absent_grandparent():
    middle = child()
    draft = Draft(child(4, parent=middle, run="loan-43"), middle)
    verdict = verify(draft, provenance=True, allow_gaps=True)

    assert_fails(verdict, 8, RUN, 2, f"its parent {PARENT.chain} is absent")
    assert sorted(edge.state for edge in verdict.edges) == ["absent", "matches"]


def late_fork():
    run = whole_run()
    run.custody.append(run.event("fork", ASKED))
    return run


@pytest.mark.parametrize(
    ("run", "chain", "step", "cause"),
    [
        (forked(), RUN, 1, "from loan-41 is not linked: the recorder has written no link"),
        (forked().end().seal(), RUN, 1, "the recorder has written no link"),
        (forked().record("gap", {"cause": "fork_parent_unknown"}), RUN, 1, "knew no such run"),
        (forked().add("gap", {"cause": "fork_cycle"}), RUN, 1, "has written no link"),
        (forked({}).record("gap", {"cause": "fork_malformed"}), RUN, 1, "is malformed"),
        (forked().record("fork_linked", link_to(PARENT, 3)).add("fork", ASKED), RUN, 3, "first"),
        (late_fork(), CUSTODY, 0, "after the seal"),
    ],
)
def test_an_unlinked_fork_is_named_and_fails_provenance(run, chain, step, cause):
    plain = verify(Draft(run, PARENT), allow_gaps=True)
    assert plain.exit_code == 0
    assert "1 unlinked fork" in plain.summary
    assert cause in describe(plain)

    strict = verify(Draft(run, PARENT), allow_gaps=True, provenance=True)
    assert_fails(strict, 8, chain, step, cause)


def test_an_edge_to_an_altered_parent_is_broken():
    draft = Draft(child(), PARENT)
    line = draft.lines[PARENT.chain][1]
    line["header"] = line["header"].replace("credit_score", "credit_scorn")
    verdict = verify(draft, provenance=True)

    assert places(verdict) == [(3, PARENT.chain, 1)]
    assert [edge.state for edge in verdict.edges] == ["broken"]


@pytest.mark.parametrize(
    ("others", "flags", "exit_code"),
    [([], [], 0), ([], ["--provenance"], 2), ([PARENT], ["--provenance"], 0)],
)
def test_the_command_takes_provenance(tmp_path, capsys, others, flags, exit_code):
    (tmp_path / "pack.zip").write_bytes(Draft(child(), *others).zip())

    assert cli.main([str(tmp_path / "pack.zip"), *flags]) == exit_code
    assert PARENT.chain in capsys.readouterr().out
