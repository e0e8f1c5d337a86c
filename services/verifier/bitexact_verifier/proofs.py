"""Checks many inclusion proofs into one tree, hashing only what is new in each."""

from bitexact_protocol.encoding import hash_from_base64, to_base64
from bitexact_protocol.errors import ProofError
from bitexact_protocol.merkle import node_hash

_KEPT_NODES = 4096


class ProvenTree:
    """Accepts exactly what `merkle.verify_inclusion` accepts, with the hashes in base64.

    A good proof also settles each sibling that it names, and the only proof that leads on from
    there. Over a whole batch, in any order, that leaves one hash to compute for each leaf.
    """

    __slots__ = ("_proven", "_root", "_size", "_width")

    def __init__(self, size: int, root: bytes) -> None:
        self._size = size
        self._root = root
        # Nodes are numbered as in a heap: the root is 1, and the first leaf is `_width`.
        self._width = 1 << (size - 1).bit_length()
        # A node's hash, and the rest of the proof from there.
        self._proven: dict[int, tuple[bytes, list[str]]] = {1: (root, [])}

    def check(self, leaf: bytes, index: int, proof: list[str]) -> None:
        """Raise FormatError unless the leaf hash `leaf` is at `index`."""
        if not 0 <= index < self._size:
            raise ProofError(f"leaf {index} is outside a tree of {self._size}")
        proven = self._proven
        node, number, last = leaf, self._width + index, self._width + self._size - 1
        siblings = {}
        while number not in proven:
            if number & 1 or number < last:
                if not proof:
                    raise ProofError("the proof is too short")
                sibling, proof = hash_from_base64(proof[0]), proof[1:]
                siblings[number ^ 1] = sibling, [to_base64(node), *proof]
                node = node_hash(sibling, node) if number & 1 else node_hash(node, sibling)
            number >>= 1
            last >>= 1
        if (node, proof) != proven[number]:
            raise ProofError("the proof does not lead to the root")
        if siblings:
            proven.update(siblings)
            if len(proven) > _KEPT_NODES:
                self._proven = {1: (self._root, [])}
