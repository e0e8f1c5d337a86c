"""Merkle trees and their proofs, as in RFC 6962 section 2.1."""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import NamedTuple

from bitexact_protocol.encoding import HASH_BYTES
from bitexact_protocol.errors import ProofError

EMPTY_ROOT = sha256().digest()


class Span(NamedTuple):
    """The leaves from `start` up to, and not including, `stop`."""

    start: int
    stop: int


def leaf_hash(leaf: bytes) -> bytes:
    return sha256(b"\x00" + leaf).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Tree:
    """A tree small enough to hold whole: a batch, or one tile of the log."""

    def __init__(self, leaf_hashes: Sequence[bytes]) -> None:
        level = list(leaf_hashes)
        self.levels = [level]
        while len(level) > 1:
            unpaired = level[len(level) & ~1 :]
            level = [*map(node_hash, level[::2], level[1::2]), *unpaired]
            self.levels.append(level)

    @property
    def root(self) -> bytes:
        return self.levels[-1][0] if self.levels[0] else EMPTY_ROOT

    def inclusion_proof(self, index: int) -> list[bytes]:
        return [
            level[sibling]
            for height, level in enumerate(self.levels)
            if (sibling := (index >> height) ^ 1) < len(level)
        ]


def inclusion_spans(index: int, size: int) -> list[Span]:
    """The subtrees whose roots prove that leaf `index` is in a tree, from the leaf upward."""
    spans = []
    start, stop = 0, size
    while stop - start > 1:
        middle = _split(start, stop)
        if index < middle:
            spans.append(Span(middle, stop))
            stop = middle
        else:
            spans.append(Span(start, middle))
            start = middle
    return spans[::-1]


def consistency_spans(old_size: int, new_size: int) -> list[Span]:
    """The subtrees whose roots prove that a tree extends its first `old_size` leaves (not 0)."""
    spans = []
    start, stop = 0, new_size
    while stop != old_size:
        middle = _split(start, stop)
        if old_size <= middle:
            spans.append(Span(middle, stop))
            stop = middle
        else:
            spans.append(Span(start, middle))
            start = middle
    if start:  # Otherwise this subtree is the old tree, whose root the reader has.
        spans.append(Span(start, stop))
    return spans[::-1]


def verify_inclusion(
    leaf: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes
) -> None:
    """Raise ProofError unless the leaf hash `leaf` is at `index` in the tree with this root."""
    if not 0 <= index < size:
        raise ProofError(f"leaf {index} is outside a tree of {size}")
    if len(leaf) != HASH_BYTES:
        raise ProofError("the leaf hash is not 32 bytes")
    found = leaf
    for span, sibling in _paired(inclusion_spans(index, size), proof):
        found = node_hash(sibling, found) if span.start < index else node_hash(found, sibling)
    if found != root:
        raise ProofError("the proof does not lead to the root")


def verify_consistency(
    old_size: int, old_root: bytes, new_size: int, new_root: bytes, proof: Sequence[bytes]
) -> None:
    """Raise ProofError unless the new tree extends the old one, which must not be empty."""
    if not 0 < old_size <= new_size:
        raise ProofError(f"no proof leads from a tree of {old_size} to one of {new_size}")
    old = new = old_root
    for span, sibling in _paired(consistency_spans(old_size, new_size), proof):
        if span.stop == old_size:
            old = new = sibling
        elif span.start < old_size:
            old, new = node_hash(sibling, old), node_hash(sibling, new)
        else:
            new = node_hash(new, sibling)
    if old != old_root or new != new_root:
        raise ProofError("the newer tree does not extend the older one")


def _split(start: int, stop: int) -> int:
    return start + (1 << ((stop - start - 1).bit_length() - 1))


def _paired(spans: list[Span], proof: Sequence[bytes]) -> Iterator[tuple[Span, bytes]]:
    if len(proof) != len(spans):
        raise ProofError(f"the proof has {len(proof)} hashes where {len(spans)} are needed")
    if any(len(sibling) != HASH_BYTES for sibling in proof):
        raise ProofError("a hash in the proof is not 32 bytes")
    return zip(spans, proof, strict=True)
