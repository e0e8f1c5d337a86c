"""Forks through the commands, with nothing running: the events wait in journals."""

import json
import os
from pathlib import Path

import pytest

from tests.support.deployment import bitexact
from tests.support.events import Source, ndjson, new_id

pytestmark = pytest.mark.slow

JOURNAL_ORDER = ("run", "exec", "source", "seq", "end")


def in_journal_order(event):
    return {name: event[name] for name in JOURNAL_ORDER if name in event} | event


def leave_journals(*runs):
    """One journal for each list of events, as processes that have ended leave them."""
    folder = Path(os.environ["BITEXACT_HOME"]) / "journal"
    for number, events in enumerate(runs):
        journal = folder / f"v1-{number:016x}-{new_id()}-sdk-python"
        journal.mkdir(mode=0o700, parents=True)
        (journal / "lock").touch()
        (journal / "000000000001.ndjson").write_bytes(ndjson(map(in_journal_order, events)))


def fork(run_id, parent, at_step):
    run = Source(run_id)
    asked = {"source_run": parent, "at_step": at_step}
    return [run.opening(), run.event("fork", asked), run.call(), run.ending()]


def test_a_tree_is_verified_in_the_store_and_from_its_pack(tmp_path):
    leave_journals(fork("leaf", "branch", 2), fork("branch", "root", 3), Source("root").whole())

    stored = bitexact("verify", "leaf", "--provenance", "--require-sealed").stdout
    assert stored.startswith("verified: 3 sealed runs")
    assert "continues the first 3 entries of run/root/" in stored
    assert "1 absent fork parent" in bitexact("verify", "leaf").stdout
    shown = bitexact("show", "branch").stdout
    assert "forked from: root/" in shown
    assert "fork: leaf/" in shown

    for flag in ("--tree", "--provenance"):
        bitexact("export", "branch", flag, "-o", "tree.zip", cwd=tmp_path)
        unpinned = bitexact("verify", tmp_path / "tree.zip", "--provenance").stdout
        assert "2 fork links, structural and not authenticated" in unpinned
        assert "verified" not in unpinned
    pin = ["--expect-recorder-key", bitexact("recorder-key").stdout.strip()]
    pinned = bitexact(
        tmp_path / "tree.zip", "--provenance", "--json", *pin, program="bitexact-verify"
    )
    verdict = json.loads(pinned.stdout)
    assert (verdict["status"], verdict["runs"][0]["run"]) == ("verified", "branch")
    assert [edge["state"] for edge in verdict["edges"]] == ["matches", "matches"]

    bitexact("export", "branch", cwd=tmp_path)
    bitexact("verify", tmp_path / "branch.zip")
    alone = bitexact("verify", tmp_path / "branch.zip", "--provenance", expect=2).stdout
    assert "is absent" in alone


def test_the_first_command_already_shows_a_fork_from_nowhere_as_a_gap():
    leave_journals(fork("orphan", "mistyped", 1))

    said = bitexact("verify", "orphan", env={"BITEXACT_SEAL_WAIT_S": "1"}, expect=3).stdout
    assert "from mistyped is not linked: the recorder knew no such run" in said
    bitexact("verify", "orphan", "--provenance", "--allow-gaps", expect=2)
