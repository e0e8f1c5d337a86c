"""Exports the one run of a scratch home, for `pytest --bitexact-record`."""

import sys
from pathlib import Path

from bitexact_cli.api import connect
from bitexact_cli.errors import CommandError
from bitexact_cli.packs import export_pack
from bitexact_runtime.errors import SetupError


def export_only_run(pack: Path) -> None:
    with connect() as api:
        runs = api.get("runs", {"limit": 2})["runs"]
        if len(runs) != 1:
            opened = "more than one run" if runs else "no run"
            raise CommandError(f"the test opened {opened}, and a marked test opens exactly one")
        pack.parent.mkdir(parents=True, exist_ok=True)
        export_pack(api, runs[0]["ref"], pack, {"reason": "pytest --bitexact-record"})


if __name__ == "__main__":
    try:
        export_only_run(Path(sys.argv[1]))
    except (CommandError, SetupError, OSError) as error:
        sys.exit(str(error))
