"""Advisory file locks, by which a process shows that it is alive."""

from __future__ import annotations

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager

if sys.platform != "win32":
    import fcntl


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Take an flock without waiting. Raises OSError where the file cannot have one."""
    if sys.platform == "win32":
        raise OSError(errno.ENOTSUP, "this platform has no flock")
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def locked_if_free(descriptor: int, *, shared: bool = False) -> Iterator[bool]:
    """Hold an flock for the block if nobody else has it, and say whether we got it."""
    taken = try_lock(descriptor, shared=shared)
    try:
        yield taken
    finally:
        # Closing would not be enough: a child forked meanwhile shares the lock.
        if taken and sys.platform != "win32":
            fcntl.flock(descriptor, fcntl.LOCK_UN)
