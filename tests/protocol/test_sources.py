import pytest
from hypothesis import given
from hypothesis import strategies as st

from bitexact_protocol.limits import MAX_SEQ
from bitexact_protocol.sources import Tally

NUMBER = st.integers(0, 30)
MOVES = st.lists(st.tuples(st.sampled_from(["add", "add", "expect", "fill"]), NUMBER, NUMBER))


@given(MOVES)
def test_a_tally_agrees_with_a_plain_set(moves):
    tally, missing, used = Tally(), set(), 0
    for move, first, last in moves:
        if move != "fill":
            missing |= set(range(used, first + 1))
            used = max(used, first + 1)
        if move == "expect":
            tally.expect(first)
        else:
            struck = missing & ({first} if move == "add" else set(range(first, last + 1)))
            assert (tally.add(first) if move == "add" else tally.fill(first, last)) == bool(struck)
            missing -= struck
        holes = [number for low, high in tally.holes for number in range(low, high + 1)]
        assert (holes, tally.next) == (sorted(missing), used)


def test_a_huge_hole_takes_no_room():
    tally = Tally()
    tally.add(MAX_SEQ)
    tally.add(5)
    assert tally.holes == [(0, 4), (6, MAX_SEQ - 1)]
    assert Tally().holes == []


@pytest.mark.parametrize(
    ("tally", "as_worker", "as_opener"),
    [(Tally(), False, False), (Tally(ended=True), True, True), (Tally(gone=True), True, False)],
)
def test_being_gone_ends_any_source_but_the_opening_one(tally, as_worker, as_opener):
    assert (tally.is_over(False), tally.is_over(True)) == (as_worker, as_opener)
