"""Requests to the outbox, which alone holds the destinations' secrets and changes its tables."""

from collections.abc import Callable

import msgspec

# The outbox answers within this time, however slow a destination is.
ANSWER_WITHIN_S = 40


class CatchUp(msgspec.Struct, tag="catch_up"):
    """Queue the events of all that is committed."""


class SendTest(msgspec.Struct, tag="test"):
    destinations: list[str]


class Retry(msgspec.Struct, tag="retry"):
    destinations: list[str]
    # None stands for all.
    event_ids: list[str] | None = None


class Request(msgspec.Struct):
    key: str
    command: CatchUp | SendTest | Retry


class Trial(msgspec.Struct):
    destination: str
    delivered: bool
    error: str | None = None


class Tested(msgspec.Struct, tag="tested"):
    event_id: str
    results: list[Trial]


class Retried(msgspec.Struct, tag="retried"):
    # Dead letters that are pending again, and pending events whose wait was cut short.
    retried: int
    hurried: int


class CaughtUp(msgspec.Struct, tag="caught_up"):
    pass


class Failed(msgspec.Struct, tag="failed"):
    message: str


Reply = Tested | Retried | CaughtUp | Failed

encode = msgspec.json.Encoder().encode
decode_request = msgspec.json.Decoder(Request).decode
decode_reply: Callable[[bytes], Reply] = msgspec.json.Decoder(Reply).decode
