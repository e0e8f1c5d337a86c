"""Whether a changing value can reach anything that a replay compares."""

import ast
import re
from enum import Enum, auto

from bitexact_cli.lint.catalogue import CLOCKS, EPOCH_CLOCKS, OPENS_A_RUN, STOPWATCHES
from bitexact_cli.lint.names import Names, written_name
from bitexact_cli.lint.scopes import Variable

_LEVELS = {"debug", "info", "warning", "warn", "error", "exception", "critical", "log", "bind"}
_LOGGER = re.compile(r"(^|[._])(log|logger|logging|structlog|loguru|logfire)($|[._(])", re.I)
_STARTED = re.compile(r"start|began|^t0$", re.I)
_CONVERSIONS = {"int", "float", "round", "abs", "min", "max"}
_FORMATTERS = {"str", "repr", "format", "dict", "json.dumps"}
_MOST_STEPS = 50


class Use(Enum):
    """From the least to the most telling."""

    HARMLESS = auto()
    HANDED_ON = auto()
    KEPT = auto()


def _most_telling(uses: list[Use]) -> Use:
    return max(uses, key=lambda use: use.value)


class Uses:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._of_variables: dict[tuple[Variable, str], Use] = {}
        self._readings: dict[ast.expr, bool] = {}

    def is_harmless(self, call: ast.Call) -> bool:
        """Whether its value goes only to durations, logs, sleeps and the opening of a run."""
        source = self._names.of(call.func)
        use = self._follow(call, source, _MOST_STEPS)
        return use is Use.HARMLESS or (use is Use.HANDED_ON and source in STOPWATCHES)

    def _follow(self, node: ast.AST, source: str, steps: int) -> Use:
        escape = Use.HANDED_ON
        while True:
            parent = self._names.scopes.parent[node]
            if source in CLOCKS and self._is_duration(parent, node, source):
                return Use.HARMLESS
            match parent:
                case ast.Call() if node is not parent.func:
                    called = self._names.of(parent.func)
                    if self._is_sink(parent):
                        return Use.HARMLESS
                    if called in _FORMATTERS or called == "print" or called.endswith(".format"):
                        escape = Use.KEPT
                    elif called not in _CONVERSIONS:
                        return escape
                case ast.keyword(arg="timeout"):
                    return Use.HARMLESS
                case ast.Assign(targets=targets):
                    return _most_telling([self._stored(t, source, steps, escape) for t in targets])
                case ast.AnnAssign(target=target) | ast.AugAssign(target=target):
                    return self._stored(target, source, steps, escape)
                case ast.JoinedStr() | ast.Dict():
                    escape = Use.KEPT
                case ast.Expr():
                    return Use.KEPT
                case ast.Call() | ast.keyword() | ast.Attribute() | ast.FormattedValue():
                    pass
                case ast.BinOp() | ast.UnaryOp() | ast.BoolOp() | ast.Tuple() | ast.List():
                    pass
                case ast.Subscript(value=whole) if node is whole:
                    pass
                case ast.IfExp(test=test) if node is not test:
                    pass
                case _:
                    return escape
            node = parent

    def _stored(self, target: ast.expr, source: str, steps: int, escape: Use) -> Use:
        found = self._names.look_up(target)
        if not found or not steps:
            return escape
        key = found[0], source
        if key not in self._of_variables:
            self._of_variables[key] = Use.HARMLESS  # `x = x + 1` adds no use.
            unread = Use.KEPT if isinstance(target, ast.Name) else Use.HANDED_ON
            uses = [self._follow(read, source, steps - 1) for read in self._names.reads[found[0]]]
            self._of_variables[key] = _most_telling(uses or [unread])
        use = self._of_variables[key]
        return use if use is Use.HARMLESS else _most_telling([use, escape])

    def _is_sink(self, call: ast.Call) -> bool:
        called = self._names.of(call.func)
        if called in OPENS_A_RUN or called in ("sys.stderr.write", "warnings.warn"):
            return True
        if called == "print":
            return any(self._names.of(given.value) == "sys.stderr" for given in call.keywords)
        if isinstance(call.func, ast.Attribute) and call.func.attr in _LEVELS:
            return bool(_LOGGER.search(called) or _LOGGER.search(written_name(call.func.value)))
        return called.endswith(".sleep") or called.startswith("logging.")

    def _is_duration(self, node: ast.AST, reading: ast.AST, source: str) -> bool:
        """A difference or a comparison of two readings."""
        match node:
            case ast.BinOp(op=ast.Sub()):
                sides = [node.left, node.right]
                # The first reading may have been taken elsewhere, as in `time.time() - started`.
                is_since_start = source in EPOCH_CLOCKS and _STARTED.search(
                    written_name(node.right)
                )
                if is_since_start or source in STOPWATCHES:
                    return True
            case ast.Compare():
                sides = [node.left, *node.comparators]
            case _:
                return False
        return any(self._is_reading(side, _MOST_STEPS) for side in sides if side is not reading)

    def _is_reading(self, node: ast.expr, steps: int) -> bool:
        """A clock's value, or one a span away from it, such as a deadline."""
        node = self._names.value(node)
        if node not in self._readings:
            self._readings[node] = False
            parts: list[ast.expr] = []
            match node:
                case ast.Call() if self._names.of(node.func) in CLOCKS:
                    self._readings[node] = True
                case ast.Call() if self._names.of(node.func) in _CONVERSIONS:
                    parts = node.args
                case ast.BinOp():
                    parts = [node.left, node.right]
                case ast.IfExp():
                    parts = [node.body, node.orelse]
            if steps and any(self._is_reading(part, steps - 1) for part in parts):
                self._readings[node] = True
        return self._readings[node]
