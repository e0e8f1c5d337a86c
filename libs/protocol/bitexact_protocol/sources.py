"""Loss accounting: which of a writer's numbers arrived. The recorder and verifier share it."""

from bisect import bisect_left
from operator import itemgetter

import msgspec


class Tally(msgspec.Struct, gc=False):
    """One source's numbers. All below `next` arrived, except those in `holes`."""

    next: int = 0
    # Inclusive ranges, in order.
    holes: list[tuple[int, int]] = []
    ended: bool = False
    # Somebody who took in the writer's journal reported it dead.
    gone: bool = False

    def add(self, seq: int) -> bool:
        """Count a number. False means that it had arrived before."""
        if seq >= self.next:
            self.expect(seq - 1)
            self.next = seq + 1
            return True
        return self.fill(seq, seq)

    def expect(self, last: int) -> None:
        """Learn that the writer used every number up to `last`."""
        if last >= self.next:
            self.holes.append((self.next, last))
            self.next = last + 1

    def fill(self, first: int, last: int) -> bool:
        """Take a range out of the holes. False means that none of it was missing."""
        start = stop = bisect_left(self.holes, first, key=itemgetter(1))
        while stop < len(self.holes) and self.holes[stop][0] <= last:
            stop += 1
        if start == stop or first > last:
            return False
        edges = (self.holes[start][0], first - 1), (last + 1, self.holes[stop - 1][1])
        self.holes[start:stop] = [(low, high) for low, high in edges if low <= high]
        return True

    def is_over(self, opened_the_run: bool) -> bool:
        """Whether nothing more was due. A run whose opener died was cut short, so it is not."""
        return self.ended or (self.gone and not opened_the_run)
