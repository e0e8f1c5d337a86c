"""Check 5: each header was written by somebody who may write it, for this chain."""

from bitexact_protocol import kinds
from bitexact_protocol.errors import FormatError
from bitexact_protocol.event_rules import is_run_id
from bitexact_protocol.header import ASSERTED, RECORDER, Header, overclaims
from bitexact_protocol.names import Execution, family, refusals_chain
from bitexact_protocol.pack import BatchProof
from bitexact_verifier.batches import Batches


class Authors:
    def __init__(self, chain: str, batches: Batches) -> None:
        self._chain = chain
        self._family = family(chain)
        self._execution = Execution.of_chain(chain)
        self._batches = batches

    def check(self, header: Header, digest: bytes, place: BatchProof | None) -> None:
        """Raises FormatError."""
        if header.host is None:
            self._check_recorders(header)
        else:
            self._batches.check(digest, header.host, place)
            self._check_hosts(header)
        if self._family == "refusals":
            self._check_refusal(header)
        if overclaims(header):
            raise FormatError("it says observed, but a reported event can only be asserted")

    def _check_hosts(self, header: Header) -> None:
        if kinds.is_recorder_only(header.kind):
            raise FormatError(f"a host wrote {header.kind!r}, a kind that is the recorder's alone")
        if header.prov == RECORDER:
            raise FormatError("a host wrote a header that says it is the recorder's")
        if self._execution is not None:
            run, execution = self._execution
            if header.run != run:
                raise FormatError(f"the header names another run, {header.run!r}")
            if header.exec != execution and header.exec is not None:
                raise FormatError(f"the header names another execution, {header.exec!r}")
        elif self._family != "refusals":
            raise FormatError("a host's header is on a chain that belongs to no run")

    def _check_recorders(self, header: Header) -> None:
        kind = header.kind
        if self._family == "run" and kind != kinds.GAP and not kinds.is_recorder_only(kind):
            raise FormatError(
                f"no host signed this {kind!r}, which is not a kind of the recorder's"
            )
        if header.source is not None or header.seq is not None:
            raise FormatError("a header without a host has a source or a seq")
        if header.prov not in (RECORDER, ASSERTED):
            raise FormatError("a header without a host has a prov other than recorder or asserted")

    def _check_refusal(self, header: Header) -> None:
        if header.kind == kinds.REFUSED:
            names_a_run = header.host is not None or header.run is not None
            usable_id = header.run if is_run_id(header.run) else None
            if names_a_run and refusals_chain(usable_id) != self._chain:
                raise FormatError(f"the refusal names another run, {header.run!r}")
        elif header.kind != kinds.REDACTED and not header.kind.startswith("recorder."):
            raise FormatError(f"a refusal ledger holds only refusals, and this is {header.kind!r}")
