import pytest

from bitexact_verifier import Trust
from tests.support.packs import HOST, RECORDER, Draft, Run, entry, event, key, sign_batch, whole_run
from tests.verifier.checking import (
    CUSTODY,
    RUN,
    WORKER,
    assert_draft_fails,
    passed,
    places,
    verify,
)

OTHER_HOST, ROTATED = key("host-2"), key(HOST.public.name, "rotated")


def with_event(kind="context", **members):
    """A whole run with this event at step 1, in a batch of its own."""
    return Draft(Run().open().add(kind, **members).end().seal(), batch_size=1)


def refusal(run="loan-42"):
    return event("refused", {"cause": "nested_run"}, run=run, source=WORKER, seq=0, end=True)


def test_a_hosts_header_is_in_no_batch():
    draft = with_event()
    del draft.lines[RUN][1]["batch"]
    assert_draft_fails(draft, 5, RUN, 1, "names no batch")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"note": 1}, "batch note 1"),
        ({"note": 2}, "note is missing"),
        ({"note": -1}, "note is missing"),
        ({"index": 3}, "does not lead"),
        ({"index": 4}, "outside"),
        ({"proof": []}, "too short"),
    ],
)
def test_a_header_is_not_where_its_entry_says(change, cause):
    draft = Draft(whole_run())
    draft.lines[RUN][2]["batch"].update(change)
    assert_draft_fails(draft, 5, RUN, 2, cause)


def test_the_recorder_rewrites_what_a_host_signed():
    run = Run().open().add("context", {"name": "a"}).end().seal()
    signed = Draft(run)
    run.entries[1].header = run.entries[1].header.replace('"a"', '"b"')
    draft = Draft(run)
    draft.notes = signed.notes
    for line, original in zip(draft.lines[RUN][:3], signed.lines[RUN], strict=False):
        line["batch"] = original["batch"]
    assert_draft_fails(draft, 5, RUN, 1, "does not lead")


def test_a_batch_note_is_altered():
    draft = with_event()
    draft.notes[1] = draft.notes[1].replace("00aa", "00ab")
    assert_draft_fails(draft, 5, RUN, 1, "is wrong")


def test_the_hosts_key_is_not_listed():
    draft = with_event(signer=OTHER_HOST)
    draft.listing["hosts"].remove(OTHER_HOST.public.vkey)
    assert_draft_fails(draft, 5, RUN, 1, "not signed by a listed key")


def test_a_host_signs_a_header_that_names_another():
    draft = with_event(signer=OTHER_HOST, host=HOST.public.name)
    assert_draft_fails(draft, 5, RUN, 1, "'host-2' signed it")


def test_a_host_signs_a_note_that_names_another():
    draft = with_event()
    draft.listing["hosts"].append(OTHER_HOST.public.vkey)
    draft.notes[1] = sign_batch([draft.lines[RUN][1]], OTHER_HOST, 1, host=HOST.public.name)
    assert_draft_fails(draft, 5, RUN, 1, "key of its host")


@pytest.mark.parametrize("signer", [OTHER_HOST, ROTATED])
def test_a_host_key_is_not_among_those_pinned(signer):
    draft, recorder = with_event(signer=signer), [RECORDER.public.vkey]

    passed(draft)
    passed(draft, trust=Trust.parse(recorder, [HOST.public.vkey, signer.public.vkey]))
    assert_draft_fails(draft, 5, RUN, 1, "pinned", trust=Trust.parse(recorder, [HOST.public.vkey]))


@pytest.mark.parametrize(
    "kind", ["seal", "fork_linked", "registered", "redacted", "exported", "purged", "recorder.new"]
)
def test_a_host_writes_a_kind_of_the_recorders(kind):
    assert_draft_fails(with_event(kind), 5, RUN, 1, "the recorder's alone")


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"run": "loan-43"}, "another run"),
        ({"run": None}, "another run"),
        ({"exec": WORKER}, "another execution"),
        ({"prov": "recorder"}, "says it is the recorder's"),
        ({"reported_by": "engine"}, "only be asserted"),
        ({"kind": "identity"}, "only be asserted"),
        ({"kind": "decision"}, "only be asserted"),
        ({"kind": "human_decision"}, "only be asserted"),
        ({"v": 2}, "version"),
        ({"at": 7}, "malformed"),
    ],
)
def test_a_hosts_header_says_what_it_may_not(members, cause):
    assert_draft_fails(with_event(**members), 5, RUN, 1, cause)


@pytest.mark.parametrize(
    "members",
    [{"exec": None}, {"kind": "decision", "prov": "asserted"}, {"kind": "later", "later": [1]}],
)
def test_what_a_hosts_header_may_say(members):
    passed(with_event(**members))


def test_a_header_has_a_name_twice():
    run = whole_run()
    run.entries[2].header = '{"kind":"context",' + run.entries[2].header[1:]
    assert_draft_fails(Draft(run), 5, RUN, 2, "twice")


@pytest.mark.parametrize(
    ("forged", "cause"),
    [
        (entry("tool_call"), "no host signed"),
        (entry("decision", prov="asserted"), "no host signed"),
        (entry("gap", source=WORKER, seq=0), "source or a seq"),
        (entry("gap", prov="observed"), "prov"),
    ],
)
def test_the_recorder_writes_an_event_into_a_run(forged, cause):
    run = whole_run()
    run.entries.insert(2, forged)
    assert_draft_fails(Draft(run), 5, RUN, 2, cause)


def test_a_late_event_is_of_another_run():
    run = whole_run()
    run.custody = [Run("loan-43").event("context")]
    assert_draft_fails(Draft(run), 5, CUSTODY, 0, "another run")


def test_a_host_writes_on_a_ledger():
    assert_draft_fails(Draft(ledgers={"hosts": [refusal()]}), 5, "hosts", 0, "no run")


def test_refusals_are_counted_whoever_signed_them():
    ledgers = {
        "refusals/loan-42": [refusal(), entry("refused"), entry("recorder.later")],
        "refusals/": [refusal(None), refusal("not an id")],
        "agent/underwriter": [entry("decision", prov="asserted")],
    }
    assert passed(Draft(ledgers=ledgers), exit_code=3).counts.refusals == 4


@pytest.mark.parametrize(
    ("ledger", "intruder", "cause"),
    [
        ("refusals/loan-42", Run().event("tool_call"), "only refusals"),
        ("refusals/loan-42", entry("seal"), "only refusals"),
        ("refusals/loan-42", refusal("loan-43"), "another run"),
        ("refusals/loan-42", refusal(None), "another run"),
        ("refusals/loan-42", entry("refused", run="loan-43"), "another run"),
        ("refusals/", refusal(), "another run"),
    ],
)
def test_a_refusal_ledger_holds_something_else(ledger, intruder, cause):
    assert_draft_fails(Draft(ledgers={ledger: [intruder]}), 5, ledger, 0, cause)


def test_a_line_that_is_no_note_fails_the_batches_from_there_on():
    draft = with_event()
    draft.notes[1] = "words"
    assert places(verify(draft)) == [(5, RUN, 1), (5, RUN, 2)]
