"""From the bytes of one file to its findings."""

import ast
import sys
import tokenize
import warnings
from dataclasses import dataclass
from importlib.util import decode_source

from bitexact_cli.lint.ignores import Ignores
from bitexact_cli.lint.rules import ADVICE, Rule, find_breaches


class SourceError(Exception):
    """A file cannot be linted. The message says why."""


@dataclass(frozen=True, order=True)
class Finding:
    """Lines and columns count from 1, and columns count characters."""

    line: int
    column: int
    rule: Rule
    message: str


def lint_source(source: bytes) -> list[Finding]:
    """Raises SourceError for what Python itself would not parse."""
    try:
        text = decode_source(source)
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise SourceError(f"cannot be decoded ({error}); save it as UTF-8") from None
    tree, ignores = _parse(text)
    lines = text.split("\n")
    return sorted(
        Finding(
            call.lineno,
            len(lines[call.lineno - 1].encode()[: call.col_offset].decode()) + 1,
            rule,
            f"{_as_written(call.func)}() {ADVICE[rule]}",
        )
        for rule, call in find_breaches(tree)
        if not ignores.cover(rule, call.lineno, call.end_lineno or call.lineno)
    )


def _parse(text: str) -> tuple[ast.Module, Ignores]:
    python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text), Ignores(text)
    except SyntaxError as error:
        place = f" at line {error.lineno}" if error.lineno else ""
        raise SourceError(f"cannot be parsed as {python}{place}: {error.msg}") from None
    except (ValueError, tokenize.TokenError) as error:
        raise SourceError(f"cannot be parsed as {python}: {error.args[0]}") from None
    except (RecursionError, MemoryError):
        raise SourceError(f"cannot be parsed as {python}: it nests too deeply") from None


def _as_written(node: ast.expr) -> str:
    """The names that lead to a call, without the arguments on the way, which may be secret."""
    words = []
    while isinstance(node, ast.Attribute | ast.Call):
        words.append(f".{node.attr}" if isinstance(node, ast.Attribute) else "()")
        node = node.value if isinstance(node, ast.Attribute) else node.func
    return (node.id if isinstance(node, ast.Name) else "(...)") + "".join(reversed(words))
