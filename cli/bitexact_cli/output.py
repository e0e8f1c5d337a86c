"""What commands print. Recorded text is escaped, so that it cannot drive a terminal."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager


def printable(text: object) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def say(text: str) -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that are never cut or wrapped, so that ids can be copied and piped."""
    cells = [
        [("-" if cell is None else printable(cell)) for cell in row] for row in (heading, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(
            "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        )


def short_time(rfc3339: str | None) -> str | None:
    return rfc3339 and f"{rfc3339[:19]}Z"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


@contextmanager
def progress(label: str, *, in_bytes: bool = False) -> Iterator[Callable[[int, int], None]]:
    """Show progress on a terminal, and nothing elsewhere. A total of 0 is an unknown one."""
    if not sys.stderr.isatty():
        yield lambda _done, _total: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = [
        bars.TextColumn(printable(label), markup=False),
        bars.BarColumn(),
        bars.DownloadColumn() if in_bytes else bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    ]
    console = Console(stderr=True)
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        task = display.add_task("", total=None)
        yield lambda done, total: display.update(task, completed=done, total=total or None)
