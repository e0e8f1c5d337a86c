import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bitexact_protocol.batch import BatchNote
from bitexact_protocol.chain import genesis
from bitexact_protocol.encoding import from_base64, hash_from_base64, to_base64
from bitexact_protocol.errors import BadSignatureError, FormatError, UnknownSignerError
from bitexact_protocol.keys import PrivateKey, PublicKey
from bitexact_protocol.log import Checkpoint, head_leaf, read_head_leaf
from bitexact_protocol.note import Note, sign_note
from tests.support.packs import key
from tests.support.vectors import public_vectors

ALICE, BOB = key("alice"), key("bob")
SIGNED = sign_note("a text\n", ALICE)
ROOT = to_base64(bytes(32))


def test_public_signed_notes():
    (file,) = public_vectors("signed-note").glob("*.json")
    vector = json.loads(file.read_text(encoding="utf-8"))
    keys, lines = [*map(PublicKey.parse, vector["vkeys"])], vector["signature_lines"]
    both = Note.parse(f"{vector['text']}\n{''.join(lines)}".encode())

    assert [each.vkey for each in keys] == vector["vkeys"]
    for signer, other, line in zip(keys, reversed(keys), lines, strict=True):
        note = Note.parse(f"{vector['text']}\n{line}".encode())
        assert (note.text, note.signer(keys)) == (vector["text"], signer)
        assert both.signer([signer]) == signer
        with pytest.raises(UnknownSignerError):
            note.signer([other])


@given(st.text("a +\n\x7f\x85\u2028\N{EM DASH}\U0001f600"))
def test_any_text_comes_back_from_its_note(text):
    note = Note.parse(sign_note(text + "\n", ALICE))
    assert (note.text, note.signer([BOB.public, ALICE.public])) == (text + "\n", ALICE.public)


def test_no_byte_of_a_note_can_change():
    for place in range(len(SIGNED)):
        altered = bytearray(SIGNED)
        altered[place] ^= 1
        with pytest.raises(FormatError):
            Note.parse(bytes(altered)).signer([ALICE.public])


def test_a_known_keys_bad_signature_sinks_the_note():
    bobs_line = sign_note("another text\n", BOB).rpartition(b"\n\n")[2]
    note = Note.parse(SIGNED + bobs_line)

    assert note.signer([ALICE.public]) == ALICE.public
    with pytest.raises(BadSignatureError):
        note.signer([ALICE.public, BOB.public])


def test_a_long_signature_of_an_unknown_type_is_passed_over():
    note = Note.parse(SIGNED + f"\N{EM DASH} witness {to_base64(bytes(2432))}\n".encode())
    assert note.signer([ALICE.public]) == ALICE.public


def test_a_repeated_signature_counts_once():
    line = SIGNED.rpartition(b"\n\n")[2]
    assert len(Note.parse(SIGNED + line * 50).signatures) == 1


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty line"),
        (b"a text\n\n", "empty line"),
        (SIGNED[:-1], "empty line"),
        (SIGNED.replace(b"\n", b"\r\n"), "control character"),
        (b"\xff" + SIGNED, "UTF-8"),
        (SIGNED.replace("\N{EM DASH}".encode(), b"-"), "malformed signature"),
        (SIGNED + "\N{EM DASH} bob AAAAAA==\n".encode(), "empty signature"),
        (SIGNED + "\N{EM DASH} bob AAAAAAAA\n".encode() * 100, "more than 100"),
        (b"a" * 2**20 + SIGNED, "larger than"),
    ],
    ids=range(9),
)
def test_a_malformed_note_is_refused(data, cause):
    with pytest.raises(FormatError, match=cause):
        Note.parse(data)


@given(st.binary(min_size=32, max_size=32))
def test_keys_come_back_from_their_text(seed):
    private = PrivateKey("log.example/\N{GREEK SMALL LETTER ALPHA}", seed)
    assert PublicKey.parse(private.public.vkey) == private.public
    assert PrivateKey.parse(private.secret_text()).sign(b"a") == private.sign(b"a")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("alice", "NAME"),
        (ALICE.public.vkey.replace("alice", "bob"), "id does not match"),
        (ALICE.public.vkey.replace("alice", "al ice"), "name"),
        (ALICE.public.vkey[:-4], "not an Ed25519 key"),
        (ALICE.public.vkey + "\n", "base64"),
        (ALICE.secret_text(), "private key"),
    ],
    ids=range(6),
)
def test_a_malformed_key_is_refused_without_being_quoted(text, cause):
    with pytest.raises(FormatError, match=cause) as error:
        PublicKey.parse(text)
    assert text not in str(error.value)


@pytest.mark.parametrize(
    "text",
    ["log\n1\n", f"\n1\n{ROOT}\n", f"log\n01\n{ROOT}\n", f"log\n-1\n{ROOT}\n", "log\n1\nAAAA\n"],
)
def test_a_malformed_checkpoint_is_refused(text):
    with pytest.raises(FormatError):
        Checkpoint.parse(text)


def test_a_checkpoint_may_have_extensions_but_must_be_of_its_signers_log():
    own, foreign = (sign_note(f"{log}\n7\n{ROOT}\nmore\n", ALICE) for log in ("alice", "bob"))

    assert Checkpoint.open(own, ALICE.public) == Checkpoint("alice", 7, bytes(32))
    with pytest.raises(FormatError, match="origin"):
        Checkpoint.open(foreign, ALICE.public)


def test_leaves_and_batch_notes_have_their_specified_text():
    leaf = head_leaf("hosts", 3, bytes(32))
    batch = BatchNote("host-1", "00ff", 9, 512, bytes(32))

    assert leaf.decode() == f"bitexact/v1/head\n{genesis('hosts').hex()}\n3\n{'0' * 64}\n"
    assert read_head_leaf(leaf) == (genesis("hosts"), 3, bytes(32))
    assert batch.text == f"bitexact/v1/batch\nhost-1\n00ff\n9\n512\n{'0' * 64}\n"
    assert BatchNote.parse(batch.text) == batch
    for other in (leaf.decode(), batch.text.replace("512", "513"), batch.text + "more\n"):
        with pytest.raises(FormatError):
            BatchNote.parse(other)


def test_a_hash_has_one_spelling_in_base64():
    def read(parse, text):
        try:
            return parse(text)
        except FormatError:
            return None

    for text in [ROOT[:42] + chr(code) + "=" for code in range(256)]:
        general = read(lambda text: from_base64(text, "it"), text)
        expected = general if general and len(general) == 32 else None
        assert read(hash_from_base64, text) == expected
