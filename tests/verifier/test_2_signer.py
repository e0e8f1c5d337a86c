import pytest

from bitexact_protocol.errors import FormatError
from bitexact_protocol.note import Note, sign_note
from bitexact_protocol.pack import successor_statement
from bitexact_verifier import Trust
from tests.support.packs import HOST, RECORDER, Draft, key, whole_run
from tests.verifier.checking import PINNED, assert_draft_fails, assert_fails, passed, verify

VKEY, HEX = RECORDER.public.vkey, RECORDER.public.raw.hex()
SECOND, THIRD, IMPOSTOR = (key(RECORDER.public.name, seed) for seed in "23x")
UNPINNED = (2, None, None, "not a pinned key")


def handover(old, new):
    return sign_note(successor_statement(new.public), old)


def test_another_key_of_the_same_name_signed_everything():
    draft = Draft(whole_run(), recorder=IMPOSTOR)

    assert_draft_fails(draft, *UNPINNED)
    assert not verify(draft).pinned
    assert passed(draft, trust=Trust()).status == "intact"


def test_another_key_signed_the_pack():
    draft = Draft(whole_run())
    draft.signer = IMPOSTOR
    assert_fails(verify(draft), 2, None, None, "signature.note")


def test_another_key_signed_the_checkpoint_although_both_are_pinned():
    draft = Draft(whole_run())
    draft.checkpoint = sign_note(Note.parse(draft.checkpoint).text, SECOND)
    both = Trust.parse([VKEY, SECOND.public.vkey])
    assert_draft_fails(draft, 2, None, None, "the checkpoint", trust=both)


def test_the_checkpoint_is_altered():
    draft = Draft(whole_run())
    draft.checkpoint = draft.checkpoint.replace(b"\n3\n", b"\n4\n")
    assert_draft_fails(draft, 2, None, None, "is wrong", trust=Trust())


def test_the_listing_names_a_pinned_key_that_signed_nothing():
    draft = Draft(whole_run(), recorder=IMPOSTOR)
    draft.listing["recorder"] = VKEY
    assert_draft_fails(draft, 2, None, None, "not signed by a known key")


@pytest.mark.parametrize("version", [2, "1", True, None])
def test_the_pack_is_of_another_version(version):
    draft = Draft(whole_run())
    draft.listing["v"] = version
    assert_fails(verify(draft), 2, None, None, "version")


@pytest.mark.parametrize("pin", [VKEY, HEX, SECOND.public.vkey, THIRD.public.raw.hex()])
def test_a_pin_covers_its_successors_in_any_order(pin):
    draft = Draft(whole_run(), recorder=THIRD)
    draft.successors = [handover(SECOND, THIRD), b"a later sort", handover(RECORDER, SECOND)]

    verdict = passed(draft, trust=Trust.parse([HOST.public.vkey, pin]))

    assert (verdict.status, verdict.recorder) == ("verified", THIRD.public.vkey)


@pytest.mark.parametrize(
    "successors",
    [
        [handover(SECOND, THIRD)],
        [handover(THIRD, THIRD), handover(THIRD, RECORDER)],
        [handover(RECORDER, SECOND), handover(SECOND, RECORDER), handover(IMPOSTOR, THIRD)],
        [
            handover(RECORDER, SECOND).replace(
                SECOND.public.vkey.encode(), THIRD.public.vkey.encode()
            )
        ],
    ],
    ids=["a link is missing", "backwards", "a circle", "forged"],
)
def test_no_line_of_successors_leads_to_the_signer(successors):
    draft = Draft(whole_run(), recorder=THIRD)
    draft.successors = successors
    assert_draft_fails(draft, *UNPINNED)


def test_there_are_too_many_successors():
    draft = Draft(whole_run(), recorder=SECOND)
    draft.successors = [handover(RECORDER, SECOND)] * 1001
    assert_fails(verify(draft), 2, None, None, "more than 1000")


@pytest.mark.parametrize(
    "pasted",
    [
        f"  {VKEY}\r\n",
        f'"{VKEY}",',
        f"\ufeff`{VKEY}`",
        f"\u201c{VKEY[:50]}\n  {VKEY[50:]}\u201d",
        HEX.upper(),
        f"0x{HEX}\n",
        RECORDER.public.raw.hex(":"),
        RECORDER.public.raw.hex(" ", 4),
    ],
)
def test_a_key_is_read_as_people_paste_it(pasted):
    assert Trust.parse([pasted]) in (PINNED, Trust.parse([HEX]))


@pytest.mark.parametrize(
    "pasted", ["", " ", HEX[:-1], HEX + "00", VKEY[:-1], RECORDER.secret_text()]
)
def test_a_bad_key_is_never_taken_for_no_pin(pasted):
    with pytest.raises(FormatError):
        Trust.parse([pasted])
    with pytest.raises(FormatError):
        Trust.parse(host_keys=[pasted])
