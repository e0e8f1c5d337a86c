"""Runs the capture matrix and writes its table into the docs. Exits 1 if a promise is broken."""

import argparse
import sys

from bench.matrix.judging import judge
from bench.matrix.plan import AGENTS
from bench.matrix.stage import try_all
from bench.matrix.table import PAGE, table_of, with_table


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.matrix", description=__doc__)
    parser.add_argument(
        "--only",
        choices=[agent.name for agent in AGENTS],
        action="append",
        help="print this agent's table, and leave the docs alone",
    )
    only = parser.parse_args().only
    trials = try_all([agent for agent in AGENTS if not only or agent.name in only])
    if only:
        print(table_of(trials))
    else:
        PAGE.write_text(with_table(PAGE.read_text(), table_of(trials)))
    faults = [f"{case}: {fault}" for case, found in judge(trials).items() for fault in found]
    print(*faults, f"{len(trials)} cases, {len(faults)} faults", sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
