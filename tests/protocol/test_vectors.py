"""One run, from its lines to its checkpoint, against bytes that were worked out separately."""

from bitexact_protocol.batch import BatchNote
from bitexact_protocol.chain import entry_hash, genesis
from bitexact_protocol.event import commit_event, read_event
from bitexact_protocol.header import header_digest, recorder_header
from bitexact_protocol.keys import PrivateKey
from bitexact_protocol.log import Checkpoint, head_leaf
from bitexact_protocol.merkle import Tree, leaf_hash
from bitexact_protocol.names import register_chain
from bitexact_protocol.note import sign_note
from tests.support.vectors import protocol_vectors

EVIDENCE = protocol_vectors()["evidence"]


def key(role):
    stated = EVIDENCE[role]
    private = PrivateKey(stated["name"], bytes.fromhex(stated["seed"]))
    assert private.public.vkey == stated["vkey"]
    return private


def test_lines_become_these_headers():
    capture_key, salt = EVIDENCE["capture_key"].encode(), bytes.fromhex(EVIDENCE["salt"])
    for event in EVIDENCE["events"]:
        parsed = read_event(event["line"].encode())
        header = commit_event(parsed, "pod-1", capture_key, lambda: salt).header
        assert (header.decode(), header_digest(header).hex()) == (event["header"], event["digest"])


def test_the_host_signs_this_batch():
    batch, digests = EVIDENCE["batch"], [bytes.fromhex(e["digest"]) for e in EVIDENCE["events"]]
    note = BatchNote("pod-1", batch["spool"], batch["number"], len(digests), Tree(digests).root)
    assert sign_note(note.text, key("host_key")).decode() == batch["note"]


def test_the_chain_leads_to_this_leaf_and_checkpoint():
    chain, recorder = EVIDENCE["chain"], key("recorder_key")
    head = genesis(chain["name"])
    assert head.hex() == chain["genesis"]
    for step, entry in enumerate(chain["entries"]):
        head = entry_hash(head, step, entry["ts"], header_digest(entry["header"].encode()))
        assert head.hex() == entry["hash"]
    assert recorder_header("seal", {"by": "run_end"})[1].decode() == chain["entries"][-1]["header"]

    leaf = head_leaf(chain["name"], len(chain["entries"]), head)
    checkpoint = Checkpoint(recorder.public.name, 1, leaf_hash(leaf))
    assert leaf.decode() == EVIDENCE["leaf"]
    assert sign_note(checkpoint.text, recorder).decode() == EVIDENCE["checkpoint"]


def test_a_workflow_is_percent_encoded_in_its_register_s_name():
    for case in protocol_vectors()["register_names"]:
        assert register_chain(case["workflow"]) == case["chain"]
