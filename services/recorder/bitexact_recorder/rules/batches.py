"""Checks of a batch. What passes them will verify, whatever its host or the bus did."""

from collections.abc import Iterable
from dataclasses import dataclass

from bitexact_protocol.batch import BatchNote
from bitexact_protocol.commitment import HASH_ONLY, SALT_BYTES, commit_to
from bitexact_protocol.errors import BadSignatureError, FormatError, UnknownSignerError
from bitexact_protocol.event_rules import check_event, is_random_id
from bitexact_protocol.header import header_digest, read_header
from bitexact_protocol.keys import PublicKey
from bitexact_protocol.limits import MAX_SEQ, MAX_VALUE_BYTES
from bitexact_protocol.merkle import Tree
from bitexact_protocol.messages.batches import decode_events
from bitexact_protocol.names import HOST_NAME
from bitexact_protocol.note import Note
from bitexact_recorder.rules.draft import Entry


class RefusedError(Exception):
    def __init__(self, cause: str, *, final: bool = False) -> None:
        super().__init__(cause)
        self.cause = cause
        # The host itself signed what is wrong, so sending it again cannot help.
        self.final = final


@dataclass(slots=True)
class HostKey:
    key: PublicKey
    enrolled_us: int
    revoked_us: int | None = None


@dataclass(frozen=True)
class Claim:
    """A batch as it presents itself, before anything in it is believed."""

    signed: bytes
    note: Note
    batch: BatchNote
    hash: bytes
    body: bytes


def read_claim(signed: bytes, body: bytes) -> Claim:
    try:
        note = Note.parse(signed)
        batch = BatchNote.parse(note.text)
    except FormatError:
        raise RefusedError("malformed") from None
    # The note is kept for ever, so nobody may pad it with signatures on the way.
    if len(note.signatures) != 1 or not is_spool(batch.host, batch.spool, batch.number):
        raise RefusedError("malformed")
    return Claim(signed, note, batch, batch.hash, body)


def is_spool(host: str, spool: str, number: int) -> bool:
    return HOST_NAME.fullmatch(host) is not None and is_random_id(spool) and number <= MAX_SEQ


def authenticate(note: Note, host_keys: Iterable[HostKey]) -> PublicKey:
    """Return the key in force, among one host's, that signed the note."""
    by_key = {enrolled.key: enrolled for enrolled in host_keys}
    try:
        key = note.signer(by_key)
    except UnknownSignerError:
        raise RefusedError("unknown_key" if by_key else "host_not_enrolled") from None
    except BadSignatureError:
        raise RefusedError("bad_signature") from None
    if by_key[key].revoked_us is not None:
        raise RefusedError("host_revoked")
    return key


def open_batch(claim: Claim, batch_id: int) -> list[Entry]:
    """The entries of an authenticated batch."""
    try:
        events = decode_events(claim.body)
    except FormatError:
        raise RefusedError("malformed") from None
    if len(events) != claim.batch.count:
        raise RefusedError("events_altered")
    digests = [header_digest(event.header) for event in events]
    if Tree(digests).root != claim.batch.root:
        raise RefusedError("events_altered")
    entries = []
    for index, event in enumerate(events):
        try:
            header = read_header(event.header)
            check_event(header)
        except FormatError:
            raise RefusedError("invalid_header", final=True) from None
        if header.host != claim.batch.host:
            raise RefusedError("invalid_header", final=True)
        entry = Entry(header, event.header, digests[index], event.openings, batch_id, index)
        _check_openings(entry)
        entries.append(entry)
    return entries


def _check_openings(entry: Entry) -> None:
    """The host's signature reaches the openings only through their commitments."""
    expected = entry.header.fields
    if custody := entry.header.custody:
        if not all(_is_commitment(text) for text in expected.values()):
            raise RefusedError("invalid_header", final=True)
        expected = {name: text for name, text in expected.items() if custody.get(name) != HASH_ONLY}
    found = {name: commit_to(value, salt) for name, salt, value in entry.openings}
    if found != expected or len(found) != len(entry.openings):
        raise RefusedError("values_altered")
    for _, salt, value in entry.openings:
        if len(salt) != SALT_BYTES:  # Otherwise bytes could move between the salt and the value.
            raise RefusedError("values_altered")
        if len(value) > MAX_VALUE_BYTES or not (value.isascii() or _is_utf8(value)):
            raise RefusedError("invalid_value", final=True)


def _is_commitment(text: str) -> bool:
    return len(text) == 64 and not text.strip("0123456789abcdef")


def _is_utf8(value: bytes) -> bool:
    try:
        value.decode()
    except UnicodeDecodeError:
        return False
    return True
