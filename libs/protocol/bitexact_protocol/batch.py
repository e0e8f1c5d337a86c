"""The note that a host signs over the digests of up to 512 events."""

from dataclasses import dataclass
from hashlib import sha256

from bitexact_protocol.encoding import from_decimal, from_hex
from bitexact_protocol.errors import FormatError
from bitexact_protocol.limits import MAX_BATCH_EVENTS
from bitexact_protocol.note import read_statement, statement


@dataclass(frozen=True)
class BatchNote:
    host: str
    spool: str
    number: int
    count: int
    root: bytes

    @property
    def text(self) -> str:
        return statement("batch", self.host, self.spool, self.number, self.count, self.root.hex())

    @property
    def hash(self) -> bytes:
        """What the recorder confirms. It leaves out the signature, so it outlives a key."""
        return sha256(self.text.encode()).digest()

    @classmethod
    def parse(cls, text: str) -> "BatchNote":
        host, spool, number, count, root = read_statement(text, "batch", 5)
        note = cls(
            host,
            spool,
            from_decimal(number, "the batch's number"),
            from_decimal(count, "the batch's count"),
            from_hex(root, "the batch's root"),
        )
        if not 1 <= note.count <= MAX_BATCH_EVENTS:
            raise FormatError(f"a batch holds 1 to {MAX_BATCH_EVENTS} events")
        return note
