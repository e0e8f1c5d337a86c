import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bitexact_protocol.errors import ProofError
from bitexact_protocol.merkle import (
    EMPTY_ROOT,
    Tree,
    consistency_spans,
    inclusion_spans,
    leaf_hash,
    node_hash,
    verify_consistency,
    verify_inclusion,
)
from tests.support.vectors import public_vectors

LEAVES = [leaf_hash(b"%d" % number) for number in range(600)]
SIZES = range(1, 35)


def plain_root(leaves):
    """RFC 6962's definition, word for word."""
    if len(leaves) <= 1:
        return leaves[0] if leaves else EMPTY_ROOT
    split = 1
    while split * 2 < len(leaves):
        split *= 2
    return node_hash(plain_root(leaves[:split]), plain_root(leaves[split:]))


def proof_of(spans):
    return [Tree(LEAVES[start:stop]).root for start, stop in spans]


def spoiled(proof):
    """The proof with each hash altered, cut or dropped in turn, and with a hash too many."""
    for place, good in enumerate(proof):
        for replacement in ([bytes([good[0] ^ 1]) + good[1:]], [good[:-1]], []):
            yield proof[:place] + replacement + proof[place + 1 :]
    yield [*proof, EMPTY_ROOT]
    yield [EMPTY_ROOT, *proof]


def vectors(name):
    return json.loads((public_vectors("merkle") / name).read_text())


def fails(check, *arguments):
    try:
        check(*arguments)
    except ProofError:
        return True
    return False


def test_public_inclusion_vectors():
    cases = vectors("inclusion.json")
    assert len(cases) == 98
    for case in cases:
        leaf, root = base64.b64decode(case["leafHash"]), base64.b64decode(case["root"])
        proof = [*map(base64.b64decode, case["proof"] or [])]
        failed = fails(verify_inclusion, leaf, case["leafIdx"], case["treeSize"], proof, root)
        assert failed == case["wantErr"], case["file"]


def test_public_consistency_vectors():
    cases = vectors("consistency.json")
    assert len(cases) == 98
    for case in cases:
        old, new = base64.b64decode(case["root1"]), base64.b64decode(case["root2"])
        proof = [*map(base64.b64decode, case["proof"] or [])]
        failed = fails(verify_consistency, case["size1"], old, case["size2"], new, proof)
        assert failed == case["wantErr"], case["file"]


def test_public_roots():
    tree = vectors("tree8.json")
    leaves = [leaf_hash(bytes.fromhex(leaf)) for leaf in tree["leaves_hex"]]
    assert [Tree(leaves[:size]).root.hex() for size in range(9)] == tree["roots_hex_by_size"]


@pytest.mark.parametrize("size", SIZES)
def test_every_leaf_has_one_proof_and_no_other(size):
    tree = Tree(LEAVES[:size])
    assert tree.root == plain_root(LEAVES[:size])
    for index in range(size):
        proof, leaf = tree.inclusion_proof(index), LEAVES[index]
        assert proof == proof_of(inclusion_spans(index, size))
        verify_inclusion(leaf, index, size, proof, tree.root)
        for bad in spoiled(proof):
            assert fails(verify_inclusion, leaf, index, size, bad, tree.root)
        for other in set(range(-1, size + 1)) - {index}:
            assert fails(verify_inclusion, leaf, other, size, proof, tree.root)
        assert fails(verify_inclusion, LEAVES[size], index, size, proof, tree.root)


@pytest.mark.parametrize("size", SIZES)
def test_every_prefix_has_one_proof_and_no_other(size):
    root = plain_root(LEAVES[:size])
    for old_size in range(1, size + 1):
        old, proof = plain_root(LEAVES[:old_size]), proof_of(consistency_spans(old_size, size))
        verify_consistency(old_size, old, size, root, proof)
        for bad in spoiled(proof):
            assert fails(verify_consistency, old_size, old, size, root, bad)
        assert fails(verify_consistency, old_size, EMPTY_ROOT, size, root, proof)
        assert fails(verify_consistency, old_size, old, size, EMPTY_ROOT, proof)


@given(st.integers(1, len(LEAVES)), st.integers(1, len(LEAVES)))
def test_proofs_hold_in_larger_trees(first, second):
    old_size, size = sorted((first, second))
    tree, index = Tree(LEAVES[:size]), old_size - 1
    verify_inclusion(LEAVES[index], index, size, tree.inclusion_proof(index), tree.root)
    proof = proof_of(consistency_spans(old_size, size))
    verify_consistency(old_size, plain_root(LEAVES[:old_size]), size, tree.root, proof)
