"""Short ways to verify a draft, and to say how it must fail."""

from bitexact_verifier import Policy, Trust, verify_evidence, verify_pack
from tests.support.packs import RECORDER, Run

PINNED = Trust.parse([RECORDER.public.vkey])
RUN, CUSTODY = Run().chain, Run().custody_chain
WORKER = "00000000000000b2"


def verify(draft, trust=PINNED, **policy):
    return verify_pack(draft if isinstance(draft, bytes) else draft.zip(), trust, Policy(**policy))


def places(verdict):
    return [(failure.check, failure.chain, failure.step) for failure in verdict.failures]


def assert_fails(verdict, check, chain, step, cause):
    """The verdict has this failure and no other."""
    assert places(verdict) == [(check, chain, step)], verdict.failures
    assert cause in verdict.failures[0].cause
    assert (verdict.exit_code, verdict.status, verdict.counts.failures) == (2, "failed", 1)


def assert_draft_fails(draft, *failure, trust=PINNED):
    """It fails in the same way as a pack and in the store."""
    assert_fails(verify(draft, trust), *failure)
    assert_fails(verify_evidence(draft.store(), trust), *failure)


def passed(draft, exit_code=0, trust=PINNED):
    """It passes, with the same verdict as a pack and in the store."""
    verdict = verify(draft, trust)
    assert (verdict.failures, verdict.exit_code) == ([], exit_code)
    assert verify_evidence(draft.store(), trust) == verdict
    return verdict
