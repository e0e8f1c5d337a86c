import random

import pytest

from bitexact_protocol.encoding import to_base64
from bitexact_protocol.errors import FormatError
from bitexact_protocol.merkle import Tree, leaf_hash
from bitexact_verifier.proofs import ProvenTree
from tests.protocol.test_merkle import spoiled
from tests.support.packs import FIRST_TS, RECORDER, Draft, entry, sign_log, whole_run
from tests.verifier.checking import RUN, assert_draft_fails, assert_fails, passed, verify

STEPS = range(6)


def ledger_from(step, name="hosts"):
    draft = Draft(ledgers={name: [entry("recorder.host_enrolled", {"n": n}) for n in range(4)]})
    draft.claims[name]["from"] = {"step": step, "previous": draft.lines[name][step - 1]["hash"]}
    del draft.lines[name][:step]
    return draft


def test_there_is_no_chain():
    assert_draft_fails(Draft(), 3, None, None, "no chain")


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("member", ["header", "ts", "hash"])
def test_an_entry_is_altered(step, member):
    draft = Draft(whole_run())
    draft.lines[RUN][step][member] += 1 if member == "ts" else " "
    assert_draft_fails(draft, 3, RUN, step, "hash")


@pytest.mark.parametrize("step", STEPS)
def test_an_entry_is_removed(step):
    draft = Draft(whole_run())
    del draft.lines[RUN][step]
    assert_draft_fails(draft, 3, RUN, step, "ends after 5" if step == 5 else "says that it is step")


def test_two_entries_change_places():
    draft = Draft(whole_run())
    draft.lines[RUN][1:3] = draft.lines[RUN][2:0:-1]
    assert_draft_fails(draft, 3, RUN, 1, "step 2")


def test_an_entry_is_appended():
    draft = Draft(whole_run())
    draft.lines[RUN].append(draft.lines[RUN][-1] | {"step": 6})
    assert_draft_fails(draft, 3, RUN, 6, "past its count")


def test_the_chain_is_rewritten_with_good_hashes():
    draft, other = Draft(whole_run()), whole_run()
    other.entries[-1] = entry("seal", {"by": "command"})
    rewritten = Draft(other)
    draft.lines[RUN], draft.notes = rewritten.lines[RUN], rewritten.notes
    assert_draft_fails(draft, 3, RUN, 5, "not the chain's head")


def test_a_chain_is_given_under_another_name():
    draft = Draft(ledgers={"hosts": [entry("recorder.a")], "access": [entry("recorder.a")]})
    draft.lines["access"] = draft.lines["hosts"]
    assert_draft_fails(draft, 3, "access", 0, "hash")


def test_the_tail_is_cut_off_and_the_listing_made_to_fit():
    draft = Draft(ledgers={"hosts": [entry("recorder.a"), entry("recorder.b")]})
    draft.lines["hosts"].pop()
    draft.claims["hosts"].update(count=1, head=draft.lines["hosts"][0]["hash"])
    assert_draft_fails(draft, 3, "hosts", None, "not in the checkpoint")


@pytest.mark.parametrize("change", [{"leaf": 0}, {"leaf": -1}, {"proof": []}, {"proof": ["?"] * 2}])
def test_the_proof_is_wrong(change):
    draft = Draft(whole_run())
    draft.claims[RUN].update(change)
    assert_draft_fails(draft, 3, RUN, None, "not in the checkpoint")


def test_time_runs_backwards():
    run = whole_run()
    run.entries[3].ts = FIRST_TS
    assert_draft_fails(Draft(run), 3, RUN, 3, "backwards")


@pytest.mark.parametrize("ts", [-1, 2**64])
def test_a_time_does_not_fit(ts):
    draft = Draft(whole_run())
    draft.lines[RUN][0]["ts"] = ts
    assert_draft_fails(draft, 3, RUN, 0, "64 bits")


def test_a_line_is_malformed():
    draft = Draft(whole_run())
    del draft.lines[RUN][2]["ts"]
    assert_fails(verify(draft), 3, RUN, 2, "malformed")


def test_a_chain_is_listed_twice():
    draft = Draft(whole_run())
    draft.listing["chains"].append(draft.claims[RUN] | {"file": "other"})
    assert_draft_fails(draft, 3, RUN, None, "twice")


@pytest.mark.parametrize("file", ["absent", "../bagit.txt"])
def test_a_chains_file_is_not_in_the_payload(file):
    draft = Draft(whole_run())
    draft.claims[RUN]["file"] = file
    assert_fails(verify(draft), 3, RUN, 0, "is missing")


def test_a_runs_name_is_bent_to_escape_the_rules_for_runs():
    name = f"{RUN}/more"
    assert_draft_fails(Draft(ledgers={name: [entry("seal")]}), 3, name, None, "run id")


@pytest.mark.parametrize("name", [RUN, whole_run().custody_chain])
def test_a_run_or_custody_chain_is_given_in_part(name):
    assert_draft_fails(ledger_from(2, name), 3, name, None, "`from`")


def test_a_ledger_may_be_given_in_part_and_the_verdict_says_so():
    verdict = passed(ledger_from(3))
    assert verdict.summary == "verified: 1 chain, 1 entry in all, with 1 partial ledger"


def test_a_ledgers_part_does_not_follow_its_from():
    draft = ledger_from(2)
    draft.claims["hosts"]["from"]["previous"] = "0" * 64
    assert_draft_fails(draft, 3, "hosts", 2, "hash")


def test_a_chain_has_no_entries():
    draft = Draft(ledgers={"hosts": [entry("recorder.a")]})
    draft.claims["hosts"]["count"] = 0
    draft.checkpoint = sign_log(draft.listing["chains"], RECORDER)
    assert_draft_fails(draft, 3, "hosts", None, "count")


@pytest.mark.parametrize("size", [*range(1, 20), 31, 32, 33, 100])
def test_earlier_proofs_never_let_a_bad_one_pass(size):
    leaves = [leaf_hash(b"%d" % number) for number in range(size)]
    tree = Tree(leaves)
    proven = ProvenTree(size, tree.root)
    for index in random.Random(size).sample([*range(size)] * 2, size * 2):
        leaf, proof = leaves[index], tree.inclusion_proof(index)
        bad = [(leaf, index, each) for each in spoiled(proof)]
        bad += [(leaf, index ^ 1, proof), (leaf, size, proof), (bytes(32), index, proof)]
        for bad_leaf, bad_index, bad_proof in bad:
            with pytest.raises(FormatError):
                proven.check(bad_leaf, bad_index, [*map(to_base64, bad_proof)])
        proven.check(leaf, index, [*map(to_base64, proof)])
