"""Makes the spans from the very entries that the verifier checks, and gives none before it has."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO

import anyio.to_thread
import msgspec

from bitexact_protocol.errors import FormatError
from bitexact_protocol.limits import MIB
from bitexact_protocol.messages.commands import Actor, Export, Head, RejectedError
from bitexact_protocol.names import Execution
from bitexact_protocol.pack import ChainClaim, EntryLine
from bitexact_runtime.commands import send_command
from bitexact_store.chains import read_heads
from bitexact_verifier import Trust, verify_evidence
from bitexact_viewer_api.context import Context
from bitexact_viewer_api.otel.trace import Trace
from bitexact_viewer_api.stored_evidence import StoredEvidence

_IN_MEMORY_BYTES = 32 * MIB
_REASON = "as OpenTelemetry spans"


async def verified_spans(
    services: Context, execution: Execution, trust: Trust, who: Actor
) -> Iterator[bytes]:
    """Note the export, and return its text in pieces. A refusal raises RejectedError."""
    async with services.database.read() as tx:
        found = await read_heads(tx, [execution.chain, execution.custody])
    if execution.chain not in found:
        raise RejectedError("conflict", "it does not verify: its chain is not in the store")
    heads = [found[name] for name in (execution.chain, execution.custody) if name in found]
    with ExitStack() as stack:
        file = stack.enter_context(SpooledTemporaryFile(_IN_MEMORY_BYTES))
        await _write(services, execution, heads, trust, file)
        who = msgspec.structs.replace(who, reason=who.reason or _REASON)
        noted = await send_command(services.bus, who, Export(*execution))
        if noted.heads[0].hash != heads[0].hash:  # The run is open, and grew meanwhile.
            await _write(services, execution, noted.heads, trust, file)
        stack.pop_all()
    return _pieces(file)


async def _write(
    services: Context, execution: Execution, heads: Sequence[Head], trust: Trust, file: IO[bytes]
) -> None:
    stored = await StoredEvidence.at(services.database, heads)

    def verify_and_write() -> None:
        file.seek(0)
        file.truncate()
        trace = Trace(execution, file.write)
        verdict = verify_evidence(_Overheard(stored, execution.chain, trace), trust)
        if verdict.failures:
            raise RejectedError("conflict", f"it does not verify: {verdict.failures[0].cause}")
        if not verdict.pinned:
            cause = "no recorder key is pinned; name one with BITEXACT_TRUSTED_KEYS"
            raise RejectedError("conflict", cause)
        trace.finish(verdict)

    await anyio.to_thread.run_sync(verify_and_write)


class _Overheard:
    """Evidence that shows a run's entries to its trace as the verifier first reads them."""

    def __init__(self, stored: StoredEvidence, chain: str, trace: Trace) -> None:
        self.recorder, self.checkpoint, self.hosts = (
            stored.recorder,
            stored.checkpoint,
            stored.hosts,
        )
        self.successors, self.chains = stored.successors, stored.chains
        self._stored = stored
        self._traces = {chain: trace}

    def batch_note(self, number: int, /) -> bytes:
        return self._stored.batch_note(number)

    def entries(self, claim: ChainClaim, /) -> Iterator[EntryLine]:
        trace = self._traces.pop(claim.name, None)
        for entry in self._stored.entries(claim):
            if trace:
                with suppress(FormatError):  # The verifier fails the run for it, and says why.
                    trace.add(entry)
            yield entry


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield from iter(partial(file.read, MIB), b"")
