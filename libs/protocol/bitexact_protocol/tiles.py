"""A Merkle tree too large to hold, kept as C2SP tiles.

Only every eighth level is stored. Tier 0 is the leaf hashes, and each hash of the next tier is
the root of 256 below it, so any proof needs a few tiles however long the log grows.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from bitexact_protocol.merkle import EMPTY_ROOT, Span, Tree, node_hash

TILE_HEIGHT = 8
TILE_WIDTH = 1 << TILE_HEIGHT


class Tile(NamedTuple):
    tier: int
    number: int

    def positions(self, size: int) -> range:
        """Which hashes of its tier this tile holds, in a tree of `size` leaves."""
        start = self.number * TILE_WIDTH
        return range(start, min(start + TILE_WIDTH, size >> (self.tier * TILE_HEIGHT)))


class Node(NamedTuple):
    """A stored hash above the leaves."""

    tier: int
    position: int
    hash: bytes


def tiles_for(spans: Iterable[Span]) -> set[Tile]:
    return {tile for span in spans for tile, _, _ in _full_subtrees(span)}


def root_of(span: Span, tiles: Mapping[Tile, Tree]) -> bytes:
    """The root of a span that a proof names, given the tiles of `tiles_for`."""
    return _join(_peaks(span, tiles))


class Frontier:
    """The right edge of a growing tree: all that is needed to append to it and name its root."""

    def __init__(self, size: int = 0, peaks: Sequence[bytes] = ()) -> None:
        self.size = size
        self._peaks = list(peaks)

    @classmethod
    def from_tiles(cls, size: int, tiles: Mapping[Tile, Tree]) -> "Frontier":
        return cls(size, _peaks(Span(0, size), tiles))

    @property
    def root(self) -> bytes:
        return _join(self._peaks)

    def copy(self) -> "Frontier":
        return Frontier(self.size, self._peaks)

    def append(self, leaf_hash: bytes) -> list[Node]:
        """Add a leaf, and return the stored nodes that it completes."""
        completed = []
        node, height = leaf_hash, 0
        while self.size >> height & 1:
            node = node_hash(self._peaks.pop(), node)
            height += 1
            if height % TILE_HEIGHT == 0:
                completed.append(Node(height // TILE_HEIGHT, self.size >> height, node))
        self._peaks.append(node)
        self.size += 1
        return completed


def _full_subtrees(span: Span) -> Iterator[tuple[Tile, int, int]]:
    """Split a span into full subtrees; yield each one's tile, and its level and place there."""
    start = span.start
    while start < span.stop:
        height = (span.stop - start).bit_length() - 1
        tier, level = divmod(height, TILE_HEIGHT)
        number, offset = divmod(start >> (tier * TILE_HEIGHT), TILE_WIDTH)
        yield Tile(tier, number), level, offset >> level
        start += 1 << height


def _peaks(span: Span, tiles: Mapping[Tile, Tree]) -> list[bytes]:
    return [tiles[tile].levels[level][place] for tile, level, place in _full_subtrees(span)]


def _join(peaks: Sequence[bytes]) -> bytes:
    if not peaks:
        return EMPTY_ROOT
    return reduce(lambda right, left: node_hash(left, right), reversed(peaks))
