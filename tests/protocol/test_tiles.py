import random
from collections import defaultdict
from functools import cache

import pytest

from bitexact_protocol.keys import PublicKey
from bitexact_protocol.log import Checkpoint
from bitexact_protocol.merkle import (
    Span,
    Tree,
    consistency_spans,
    inclusion_spans,
    leaf_hash,
    verify_consistency,
    verify_inclusion,
)
from bitexact_protocol.tiles import Frontier, Tile, root_of, tiles_for
from tests.support.vectors import public_vectors

EDGES = [1, 2, 255, 256, 257, 511, 512, 513, 65_535, 65_536, 65_537, 65_792, 70_000]


class Log:
    """Stores what a frontier hands out, as the recorder does."""

    def __init__(self, size):
        self.leaves = [leaf_hash(b"%d" % number) for number in range(size)]
        self.tiers = defaultdict(list, {0: self.leaves})
        self.roots = {}
        frontier = Frontier()
        for leaf in self.leaves:
            for node in frontier.append(leaf):
                assert node.position == len(self.tiers[node.tier])
                self.tiers[node.tier].append(node.hash)
            if frontier.size in EDGES:
                self.roots[frontier.size] = frontier.root

    def tiles(self, spans, size):
        return {
            tile: Tree([self.tiers[tile.tier][place] for place in tile.positions(size)])
            for tile in tiles_for(spans)
        }

    def proof(self, spans, size):
        tiles = self.tiles(spans, size)
        assert len(tiles) <= 6
        return [root_of(span, tiles) for span in spans]


@cache
def log():
    return Log(EDGES[-1] + 1)


@pytest.mark.parametrize("size", EDGES)
def test_tiles_give_the_roots_and_proofs_of_a_plain_tree(size):
    tree = Tree(log().leaves[:size])
    assert log().roots[size] == tree.root
    for index in {0, size - 1, *random.Random(size).choices(range(size), k=20)}:
        proof = log().proof(inclusion_spans(index, size), size)
        assert proof == tree.inclusion_proof(index)
        verify_inclusion(log().leaves[index], index, size, proof, tree.root)
    for old in EDGES[: EDGES.index(size) + 1]:
        proof = log().proof(consistency_spans(old, size), size)
        verify_consistency(old, log().roots[old], size, tree.root, proof)


@pytest.mark.parametrize("size", [0, *EDGES])
def test_a_frontier_resumes_from_tiles(size):
    frontier = Frontier.from_tiles(size, log().tiles([Span(0, size)], size))
    before = frontier.copy()

    frontier.append(log().leaves[size])

    assert frontier.root == log().proof([Span(0, size + 1)], size + 1)[0]
    assert before.root == log().roots.get(size, Tree([]).root)


def test_tiles_have_the_widths_that_c2sp_gives():
    tiles = [Tile(0, 272), Tile(0, 273), Tile(1, 0), Tile(1, 1), Tile(2, 0)]
    assert [len(tile.positions(70_000)) for tile in tiles] == [256, 112, 256, 17, 1]


@pytest.mark.parametrize("size", range(16))
def test_public_tiled_log(size):
    folder = public_vectors("tlog-tiles")
    key = PublicKey.parse((folder / "log.vkey").read_text().strip())
    checkpoint = Checkpoint.open((folder / f"log/checkpoint.{size}").read_bytes(), key)
    bundle = (folder / f"log/tile/entries/000.p/{size}").read_bytes() if size else b""
    leaves, frontier = [], Frontier()
    while bundle:
        end = 2 + int.from_bytes(bundle[:2])
        leaves.append(leaf_hash(bundle[2:end]))
        frontier.append(leaves[-1])
        bundle = bundle[end:]

    assert checkpoint == Checkpoint(key.name, size, frontier.root)
    assert root_of(Span(0, size), {Tile(0, 0): Tree(leaves)}) == checkpoint.root
    if size:
        assert b"".join(leaves) == (folder / f"log/tile/0/000.p/{size}").read_bytes()
