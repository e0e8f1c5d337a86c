"""Reads the run ids that an orchestrator or a spreadsheet exported."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from bitexact_cli.errors import CommandError
from bitexact_cli.output import counted
from bitexact_protocol.limits import MAX_EXPECTED_RUNS

_SEPARATORS = ",;\t|"
_HEAD_ROWS = 50
_MAX_ID_CHARACTERS = 1024

_ID_HEADING = re.compile(r"(bitexact|dag|flow|workflow)?(run|execution|job|task)?(ids?|name|s)?")
# A terminal's colours, padding, and marks of no width.
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00\ufeff\u200b-\u200f\u2060]")
# What keeps a spreadsheet from taking an id for a number, and quotes that a script left on.
_WRAPPED = re.compile(r"""=?"(.*)"|'(.*?)'?|\u201c(.*)\u201d""")
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_RULE = re.compile(r"[-=+|:\s]*|```\w*")
_FOOTER = re.compile(r"\(\d+ rows?.*\)|(grand |sub)?(totals?|sum)(:.*|\s.*)?", re.IGNORECASE)


class _Row(NamedTuple):
    line: int
    # Without the empty ones at its end.
    cells: list[str]


@dataclass
class ExpectedRuns:
    ids: list[str] = field(default_factory=list)
    # What was passed over, for the user to see.
    remarks: list[str] = field(default_factory=list)


def read_expected(text: str, column: str | None) -> ExpectedRuns:
    """Each id once, in order. Raises CommandError, naming the line, where it cannot tell."""
    text = _INVISIBLE.sub("", text)
    if re.match(r'\s*(\{|\[\s*["{\d\]])', text):
        raise CommandError("it is JSON; give one run id a line, or CSV with --column")
    found = ExpectedRuns()
    cells = _listed(text, found) if column is None else _in_column(text, column, found)
    ids: dict[str, None] = {}
    given = 0
    for line, cell in cells:
        if _ROUNDED.fullmatch(cell):
            raise CommandError(
                f"line {line}: a spreadsheet has rounded {cell}; export that column as text"
            )
        if len(cell) > _MAX_ID_CHARACTERS:
            raise CommandError(f"line {line} is too long to be a run id")
        ids[cell] = None
        given += 1
        if len(ids) > MAX_EXPECTED_RUNS:
            raise CommandError(f"it has over {MAX_EXPECTED_RUNS:,} run ids; split it by period")
    if not ids:
        raise CommandError("it has no run ids")
    if given > len(ids):
        found.remarks.append(f"counted {counted(given - len(ids), 'repeated id')} once")
    found.ids = list(ids)
    return found


def _listed(text: str, found: ExpectedRuns) -> Iterator[tuple[int, str]]:
    """One id a line, perhaps below a title and a heading."""
    separator = max(_SEPARATORS, key=lambda each: _spread(text, each))
    rows = _without_footer(_rows(text, separator), 0, found)
    start = _first_listed(rows)
    if start:
        found.remarks.append(f"took what is above line {rows[start - 1].line + 1} for a heading")
    heading = rows[start - 1].cells if start else None
    for line, cells in rows[start:]:
        if cells == heading:  # Several exports, joined.
            continue
        if len(cells) > 1:
            widest = max(rows[:_HEAD_ROWS], key=lambda row: len(row.cells)).cells
            raise CommandError(
                f"line {line} has several columns; name the one with the run ids by --column, "
                f"or give its number. They are: {_named(widest if len(widest) > 1 else cells)}"
            )
        if len(cells[0].split()) > 1:
            raise CommandError(
                f"line {line} is not one run id: {cells[0][:60]!r}; if the ids stand below a "
                "heading, name it by --column"
            )
        yield line, cells[0]


def _first_listed(rows: list[_Row]) -> int:
    """Past the lines that can be no id, and a heading that says that ids follow."""
    for at, (_, cells) in enumerate(rows[:_HEAD_ROWS]):
        if len(cells) > 1 and any(map(_is_id_heading, cells)):
            return at
        if _is_id_heading(cells[0]) and not any(_is_bare(r.cells) for r in rows[1:at]):
            if at and _may_be_an_id(rows[0].cells) and rows[1].line == rows[0].line + 1:
                raise CommandError(
                    f"line {rows[0].line} may be a run id or a title; put the heading first, "
                    "or an empty line after the title"
                )
            is_a_title = at + 1 < len(rows) and _is_id_heading(rows[at + 1].cells[0])
            return at + 1 + is_a_title
    for at, (line, cells) in enumerate(rows[:_HEAD_ROWS]):
        # Only an empty line tells a title from an id that has a space in it.
        if at and _is_bare(cells) and line > rows[at - 1].line + 1:
            return at
        if _is_bare(cells):
            break
    return 0


def _in_column(text: str, column: str, found: ExpectedRuns) -> Iterator[tuple[int, str]]:
    separator, header, index = _find_column(text, column)
    below = (row for row in _rows(text, separator) if row.line > header.line)
    rows = _without_footer(below, index, found)
    for line, cells in rows:
        if cells == header.cells:  # Several exports, joined.
            continue
        if header.cells and len(cells) > len(header.cells) and index:
            raise CommandError(
                f"line {line} has more cells than the header, so its run id cannot be told; "
                f"quote the cells that hold {separator!r}"
            )
        if len(cells) <= index or not cells[index]:
            raise CommandError(f"line {line} has no run id in the column {column}")
        yield line, cells[index]


def _find_column(text: str, column: str) -> tuple[str, _Row, int]:
    """The separator, the header and the column's place. A title is narrower than a header."""
    heads = {
        each: list(islice(_rows(text, each, strict=False), _HEAD_ROWS)) for each in _SEPARATORS
    }
    separator = max(_SEPARATORS, key=lambda each: _spread(text, each))
    widest = max(heads[separator], key=lambda row: len(row.cells), default=None)
    if widest is None:
        raise CommandError("it has no run ids")
    if re.fullmatch(r"[1-9][0-9]{0,3}", column) and int(column) <= len(widest.cells):
        index = int(column) - 1
        titled = (r for r in heads[separator] if _is_id_heading("".join(r.cells[index:][:1])))
        return separator, next(titled, _Row(0, [])), index
    fitting = [
        (separator, row, places)
        for separator, rows in heads.items()
        for row in rows
        if (places := _places(row.cells, column))
    ]
    if fitting:
        separator, header, places = max(fitting, key=lambda each: len(each[1].cells))
        if len(places) > 1:
            raise CommandError(
                f"line {header.line} has {len(places)} columns named {column}; "
                "give the right one's number by --column"
            )
        return separator, header, places[0]
    raise CommandError(f"it has no column {column}; line {widest.line} has: {_named(widest.cells)}")


def _places(cells: list[str], column: str) -> list[int]:
    exact = [at for at, cell in enumerate(cells) if cell == column]
    return exact or [at for at, cell in enumerate(cells) if "" != _folded(cell) == _folded(column)]


def _rows(text: str, separator: str, *, strict: bool = True) -> Iterator[_Row]:
    """Those that hold anything. Unless `strict`, they end where the text cannot be split."""
    is_spent = False

    def lines() -> Iterator[str]:
        nonlocal is_spent
        yield from io.StringIO(text, newline=None)
        is_spent = True

    reader, line = csv.reader(lines(), delimiter=separator, skipinitialspace=True), 1
    try:
        for raw in reader:
            # An open quote takes in the rest of the file, whose ids would never be looked for.
            if strict and is_spent:
                raise csv.Error("a quote is never closed")
            cells = [_unwrapped(cell.strip()) for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            first = cells[0].lower() if cells else ""
            is_remark = first.startswith("sep=") or (first[:1] == "#" and len(cells) == 1)
            if not (is_remark or _RULE.fullmatch("".join(cells))):
                yield _Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise CommandError(f"line {line} cannot be read as CSV: {error}") from None


def _without_footer(rows: Iterable[_Row], index: int, found: ExpectedRuns) -> list[_Row]:
    """A customer may be called Total, so a total must also have no id in the column `index`."""
    kept = list(rows)
    if len(kept) < 2 or not _FOOTER.fullmatch(next(filter(None, kept[-1].cells))):
        return kept
    above, last = ("".join(row.cells[index:][:1]) for row in kept[-2:])
    if not last or _FOOTER.fullmatch(last) or (last.isdecimal() and not above.isdecimal()):
        found.remarks.append(f"took line {kept.pop().line} for a total")
    return kept


def _spread(text: str, separator: str) -> int:
    """How many of the first lines have it."""
    return sum(separator in line for line in text[:65536].splitlines()[:_HEAD_ROWS])


def _unwrapped(cell: str) -> str:
    wrapped = _WRAPPED.fullmatch(cell)
    return "".join(wrapped.groups("")).strip() if wrapped else cell


def _folded(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _is_id_heading(cell: str) -> bool:
    return bool(_folded(cell) and _ID_HEADING.fullmatch(_folded(cell)))


def _is_bare(cells: list[str]) -> bool:
    return len(cells) == 1 and len(cells[0].split()) == 1


def _may_be_an_id(cells: list[str]) -> bool:
    return _is_bare(cells) and any(map(str.isdigit, cells[0]))


def _named(cells: list[str]) -> str:
    return ", ".join(cell[:40] for cell in cells[:20])
