"""Check 8: a forked run continues the prefix of its parent that it says it does."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeGuard

from bitexact_protocol.chain import genesis
from bitexact_protocol.errors import FormatError
from bitexact_protocol.event_rules import is_seq
from bitexact_protocol.names import Execution, family
from bitexact_protocol.pack import ChainClaim, EntryLine
from bitexact_verifier.findings import FatalError, Findings
from bitexact_verifier.limits import MAX_FORK_LINKS
from bitexact_verifier.verdict import Check


class _Link(NamedTuple):
    child: str
    step: int
    entries: int
    hash: str


class Forks:
    """A parent may come before or after its child, so links are checked last, in a second read."""

    def __init__(self, claims: Mapping[str, ChainClaim], findings: Findings) -> None:
        self._claims = claims
        self._findings = findings
        self._links: dict[str, list[_Link]] = {}
        self._count = 0

    def add(self, child: str, step: int, meta: dict[str, Any]) -> None:
        parent, count, head = meta.get("chain"), meta.get("count", ""), meta.get("hash")
        if not (_is_run(parent) and is_seq(count) and isinstance(head, str) and len(head) == 64):
            cause = "fork_linked does not name a run's chain, a count and a hash"
            self._findings.fail(Check.FORKS, cause, child, step)
        elif parent not in self._claims:
            self._findings.add_absent_parent(child, step, parent)
        else:
            self._count += 1
            if self._count > MAX_FORK_LINKS:
                raise FatalError(Check.FORKS, f"there are more than {MAX_FORK_LINKS} fork links")
            self._links.setdefault(parent, []).append(_Link(child, step, count, head))

    def check(self, entries: Callable[[ChainClaim], Iterable[EntryLine]]) -> None:
        for parent, links in self._links.items():
            wanted = {link.entries for link in links}
            hashes = {0: genesis(parent).hex()}
            # Check 3 has held these hashes to the entries, and reported a chain it could not read.
            with suppress(FormatError, LookupError):
                for entry in entries(self._claims[parent]):
                    if entry.step + 1 in wanted:
                        hashes[entry.step + 1] = entry.hash
            for link in links:
                if hashes.get(link.entries) != link.hash:
                    cause = f"the link does not match the first {link.entries} entries of {parent}"
                    self._findings.fail(Check.FORKS, cause, link.child, link.step)


def _is_run(chain: object) -> TypeGuard[str]:
    return isinstance(chain, str) and family(chain) == "run" and bool(Execution.of_chain(chain))
