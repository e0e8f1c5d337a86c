"""Check 3, first half: each chain's name, count and head are a leaf of the signed log."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from bitexact_protocol.bag import MAX_PATH_BYTES
from bitexact_protocol.chain import genesis
from bitexact_protocol.encoding import from_hex
from bitexact_protocol.errors import FormatError
from bitexact_protocol.event_rules import is_seq
from bitexact_protocol.log import Checkpoint, head_leaf
from bitexact_protocol.merkle import leaf_hash
from bitexact_protocol.names import Execution, family
from bitexact_protocol.pack import ChainClaim
from bitexact_verifier.findings import FatalError, Findings
from bitexact_verifier.limits import MAX_CHAIN_NAME_CHARS
from bitexact_verifier.proofs import ProvenTree
from bitexact_verifier.verdict import Check

_NAME = re.compile(rf"[!-~]{{1,{MAX_CHAIN_NAME_CHARS}}}")


def check_claims(
    claims: Iterable[ChainClaim], checkpoint: Checkpoint, findings: Findings
) -> dict[str, ChainClaim]:
    """Return the claims by name, without their proofs, which are most of their size."""
    log = ProvenTree(checkpoint.size, checkpoint.root)
    by_name: dict[str, ChainClaim] = {}
    no_proof: list[str] = []
    for claim in claims:
        try:
            _check_form(claim)
            if claim.name in by_name:
                raise FormatError("the chain is listed twice")
            leaf = head_leaf(claim.name, claim.count, from_hex(claim.head, "its head"))
        except FormatError as error:
            raise FatalError(Check.CHAINS, str(error), claim.name) from None
        try:
            log.check(leaf_hash(leaf), claim.leaf, claim.proof)
        except FormatError as error:
            cause = f"its count and head are not in the checkpoint: {error}"
            findings.fail(Check.CHAINS, cause, claim.name)
        by_name[claim.name] = replace(claim, leaf=0, proof=no_proof)
    if not by_name:
        raise FatalError(Check.CHAINS, "there is no chain")
    return by_name


def _check_form(claim: ChainClaim) -> None:
    if not _NAME.fullmatch(claim.name):
        raise FormatError(f"its name is not 1 to {MAX_CHAIN_NAME_CHARS} visible ASCII characters")
    if len(claim.file) > MAX_PATH_BYTES:
        raise FormatError(f"its file's path is longer than {MAX_PATH_BYTES} bytes")
    if not is_seq(claim.count) or claim.count == 0:
        raise FormatError("its count is not a number of entries")
    if family(claim.name) in ("run", "custody"):
        if Execution.of_chain(claim.name) is None:
            raise FormatError("its name does not hold a run id and an execution")
        if claim.start is not None:
            raise FormatError("a run or custody chain is given whole, but this one has a `from`")
    if claim.start is not None:
        previous = from_hex(claim.start.previous, "the hash before its `from`")
        if not 0 <= claim.start.step <= claim.count:
            raise FormatError("its `from` lies outside the chain")
        if claim.start.step == 0 and previous != genesis(claim.name):
            raise FormatError("its `from` is step 0, but does not follow the genesis")
