"""A collector's heartbeat. It proves the link, never the capture, and is in no chain."""

from typing import Annotated

import msgspec

from bitexact_protocol.errors import FormatError
from bitexact_protocol.limits import MAX_NAME_BYTES, MAX_SEQ
from bitexact_protocol.names import HOST_NAME
from bitexact_protocol.note import read_statement, statement

MAX_SERVED = 200

_Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_SEQ)]
_Name = Annotated[str, msgspec.Meta(max_length=MAX_NAME_BYTES)] | None
# A workflow, an environment, an agent and a capture path.
Served = tuple[_Name, _Name, _Name, _Name]


class Heartbeat(msgspec.Struct, frozen=True, omit_defaults=True):
    host: Annotated[str, msgspec.Meta(pattern=rf"^{HOST_NAME.pattern}\Z")]
    # By the host's clock. It only puts one host's heartbeats in order.
    sent_us: _Count
    interval_us: _Count
    # The runs that were opened through it lately, whether or not the recorder has them yet.
    serves: Annotated[list[Served], msgspec.Meta(max_length=MAX_SERVED)] = []
    # The events that it could not keep since it started, and the age of the newest such loss.
    losses: _Count = 0
    loss_age_us: _Count = 0
    # Its unconfirmed batches, and the age of the oldest.
    backlog: _Count = 0
    backlog_age_us: _Count = 0

    @property
    def text(self) -> str:
        return statement("heartbeat", msgspec.json.encode(self).decode())

    @classmethod
    def parse(cls, text: str) -> "Heartbeat":
        (line,) = read_statement(text, "heartbeat", 1)
        try:
            return msgspec.json.decode(line, type=cls)
        except (msgspec.DecodeError, RecursionError):
            raise FormatError("the heartbeat is malformed") from None
