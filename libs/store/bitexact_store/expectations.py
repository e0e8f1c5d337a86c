"""Reads of the expectations ledger."""

from bitexact_protocol.errors import FormatError
from bitexact_protocol.expectations import EXPECTATIONS, Ledger
from bitexact_protocol.header import read_header
from bitexact_store.chains import read_entries, read_heads
from bitexact_store.database import Transaction

_ENTRIES_PER_PAGE = 1000


async def read_ledger(tx: Transaction, known: Ledger | None = None) -> Ledger:
    """The state in force. Given an earlier result, it reads only what is new, into that one."""
    head = (await read_heads(tx, [EXPECTATIONS])).get(EXPECTATIONS)
    if head is None:
        return Ledger()
    ledger = known if known is not None and known.count <= head.count else Ledger()
    for start in range(ledger.count, head.count, _ENTRIES_PER_PAGE):
        steps = range(start, min(start + _ENTRIES_PER_PAGE, head.count))
        entries = await read_entries(tx, head.id, steps, with_openings=False)
        by_step = {entry.step: entry for entry in entries}
        # Another task may have brought `known` further meanwhile.
        for step in range(ledger.count, steps.stop):
            try:
                header = read_header(by_step[step].header)
            except (KeyError, FormatError):
                ledger.unreadable.append(step)
                ledger.count = step + 1
            else:
                ledger.take_in(step, by_step[step].ts_us, header.kind, header.meta)
    return ledger
