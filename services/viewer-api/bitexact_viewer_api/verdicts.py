"""Verifies chains where they are stored, with the code that verifies packs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import anyio.to_thread
from fastapi import Depends, Query

from bitexact_protocol.errors import FormatError
from bitexact_protocol.messages.commands import RejectedError
from bitexact_store.chains import read_heads
from bitexact_verifier import Policy, Trust, Verdict, verify_evidence
from bitexact_viewer_api.context import Context, Services
from bitexact_viewer_api.stored_evidence import StoredEvidence

RecorderKeys = Annotated[
    list[str] | None, Query(description="Replaces the server's `BITEXACT_TRUSTED_KEYS`")
]


@dataclass(frozen=True)
class _Terms:
    trust: Trust
    policy: Policy


def parse_trust(
    services: Context, recorder_keys: list[str] | None, host_keys: list[str] | None = None
) -> Trust:
    try:
        return Trust.parse(recorder_keys or services.trusted_keys, host_keys or ())
    except FormatError as error:
        raise RejectedError("invalid", str(error)) from None


async def _terms(
    services: Services,
    expect_recorder_key: RecorderKeys = None,
    expect_host_key: Annotated[list[str] | None, Query()] = None,
    allow_gaps: bool = False,
    require_sealed: bool = False,
) -> _Terms:
    trust = parse_trust(services, expect_recorder_key, expect_host_key)
    return _Terms(trust, Policy(require_sealed=require_sealed, allow_gaps=allow_gaps))


Terms = Annotated[_Terms, Depends(_terms)]


async def verify_stored(services: Context, chains: Sequence[str], terms: _Terms) -> Verdict:
    """Verify those of the chains that exist. It writes nothing."""
    async with services.database.read() as tx:
        found = await read_heads(tx, chains)
    heads = [found[name] for name in chains if name in found] if chains[0] in found else []
    evidence = await StoredEvidence.at(services.database, heads)
    return await anyio.to_thread.run_sync(verify_evidence, evidence, terms.trust, terms.policy)
