"""An agent that records until its standard input closes, and keeps its own list of what it did."""

import os
import select
import sys

import bitexact

CALLS_PER_RUN = 200


@bitexact.record_tool
def work(number, padding):
    return number


def main(name, witness_path):
    witness = os.open(witness_path, os.O_WRONLY | os.O_CREAT)
    stopped, count = False, 0
    while not stopped:
        run_id, count = f"{name}-{count}", count + 1
        with bitexact.run(run_id, workflow="load"):
            for number in range(CALLS_PER_RUN):
                assert work(number, "x" * 1000) == number
                os.write(witness, f"{run_id} {number}\n".encode())
                stopped = stopped or bool(select.select([sys.stdin], [], [], 0.002)[0])
    return bitexact.flush(120)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
