"""What the checks read. A pack is one source of it, and the store is another."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from bitexact_protocol.pack import ChainClaim, EntryLine


class Chains(Protocol):
    """The part of the evidence that packs and the store offer alike."""

    @property
    def recorder(self) -> str:
        """The vkey of the key that signed `checkpoint`."""

    @property
    def checkpoint(self) -> bytes: ...

    @property
    def successors(self) -> Iterable[bytes]: ...

    @property
    def chains(self) -> Iterable[ChainClaim]: ...

    def entries(self, claim: ChainClaim, /) -> Iterable[EntryLine]:
        """The chain's entries, up to `claim.count`. The claim has lost its leaf and proof.

        Chains are read one at a time. A fork's parent is read twice.
        """


class Evidence(Chains, Protocol):
    """Chains as the store holds them, all from one snapshot.

    A FormatError or LookupError from a method is a finding. Any other exception propagates.
    """

    @property
    def hosts(self) -> Sequence[str]: ...

    def batch_note(self, number: int, /) -> bytes:
        """The signed note that an entry names. It is asked for only after that entry came."""
