"""The one way to ask the recorder for something."""

import asyncio
from secrets import token_hex
from time import monotonic

from bitexact_protocol.messages import commands, subjects
from bitexact_protocol.messages.commands import Actor, Command, Done, RejectedError, Request
from bitexact_runtime.bus import Bus, BusError

# Long enough for a standby to take over.
_PATIENCE_S = 15
_ATTEMPT_S = 5
_PAUSE_S = 0.05


def new_key() -> str:
    return token_hex(16)


async def send_command(bus: Bus, actor: Actor, command: Command, key: str | None = None) -> Done:
    """Raises RejectedError if the command breaks a rule, and BusError if no recorder answers.

    Every attempt carries one key, so the command is carried out once at most.
    """
    request = commands.encode(Request(key or new_key(), actor, command))
    deadline = monotonic() + _PATIENCE_S
    while True:
        try:
            reply = commands.decode_reply(await bus.request(subjects.COMMANDS, request, _ATTEMPT_S))
        except BusError:
            if monotonic() > deadline:
                raise BusError(f"no recorder answered within {_PATIENCE_S} s") from None
            await asyncio.sleep(_PAUSE_S)
            continue
        if isinstance(reply, Done):
            return reply
        raise RejectedError(reply.objection, reply.message)
