"""The run that a call names in `X-BitExact-Run-Id`. No I/O."""

from typing import NamedTuple

from bitexact._ids import is_run_id, is_run_ref
from bitexact._models.forwarding import RUN_HEADER
from bitexact._models.sigv4 import Headers


class RunName(NamedTuple):
    run: str
    exec: str | None

    def __str__(self) -> str:
        return f"{self.run}/{self.exec}" if self.exec else self.run


class Unnamed(NamedTuple):
    """`suspects` are the runs that a malformed header may have meant."""

    header: str
    suspects: list[str]


_MOST_SUSPECTS = 4


def named_run(headers: Headers) -> RunName | Unnamed:
    # A header that was set twice may arrive as two, or as one list.
    values = [value for name, value in headers if name == RUN_HEADER]
    names = {part.strip() for value in values for part in value.split(",")} - {""}
    if len(names) == 1 and (is_run_id(name := min(names)) or is_run_ref(name)):
        run, _, execution = name.partition("/")
        return RunName(run, execution or None)
    suspects = sorted(filter(is_run_id, {name.partition("/")[0] for name in names}))
    return Unnamed("malformed" if names else "missing", suspects[:_MOST_SUSPECTS])
