"""Requests to the recorder, which checks their rules in the transaction that carries them out."""

from collections.abc import Callable
from typing import Literal

import msgspec

from bitexact_protocol.names import Execution


class Actor(msgspec.Struct, omit_defaults=True):
    """Who asked, and why. Only `principal` was authenticated."""

    principal: str
    stated_by: str | None = None
    reason: str | None = None


class Seal(msgspec.Struct, tag="seal"):
    run: str
    exec: str


class Export(msgspec.Struct, tag="export", omit_defaults=True):
    """Note an export on each run's custody chain. The answer says what the pack must hold."""

    run: str
    exec: str
    # The runs that follow it in the pack.
    others: list[Execution] = []


class SignPack(msgspec.Struct, tag="sign_pack"):
    """Sign the manifest of the pack that the Export with this key asked for. Granted once."""

    export_key: str
    manifest_digest: bytes


class EnrolHost(msgspec.Struct, tag="enrol_host"):
    vkey: str


class RevokeHost(msgspec.Struct, tag="revoke_host"):
    name: str


Command = Seal | Export | SignPack | EnrolHost | RevokeHost


class Request(msgspec.Struct):
    # Sent again under the same key, a command is answered as before and not carried out again.
    key: str
    actor: Actor
    command: Command


class Head(msgspec.Struct, gc=False):
    """A chain as a transaction left it, and the log leaf that says so."""

    id: int
    name: str
    count: int
    hash: bytes
    ts_us: int
    leaf: int


class Done(msgspec.Struct, tag="done"):
    # False if things already were as the command wanted them.
    changed: bool = True
    heads: list[Head] = []
    note: bytes = b""


Objection = Literal["invalid", "not_found", "conflict", "failed"]


class Rejected(msgspec.Struct, tag="rejected"):
    objection: Objection
    message: str


Reply = Done | Rejected


class RejectedError(Exception):
    """A command broke a rule, and changed nothing."""

    def __init__(self, objection: Objection, message: str) -> None:
        super().__init__(message)
        self.objection = objection


encode = msgspec.json.Encoder().encode
decode_request = msgspec.json.Decoder(Request).decode
decode_reply: Callable[[bytes], Reply] = msgspec.json.Decoder(Reply).decode


def signing_key_for(export_key: str) -> str:
    """The only key under which an export's pack is signed, so that it is signed once."""
    return f"{export_key}/signature"
