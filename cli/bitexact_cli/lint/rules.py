"""Which rule, if any, each call in a module breaks."""

import ast
from collections.abc import Iterator
from enum import StrEnum
from functools import cached_property

from bitexact_cli.lint import catalogue
from bitexact_cli.lint.handoffs import Handoffs
from bitexact_cli.lint.names import UNKNOWN, Names, argument, written_name
from bitexact_cli.lint.scopes import Position, Scope, Scopes, is_none, start
from bitexact_cli.lint.tools import RecordedCode
from bitexact_cli.lint.uses import Uses


class Rule(StrEnum):
    CLOCK = "clock"
    RANDOM = "random"
    ID = "id"
    NETWORK = "network"
    FILE = "file"
    POOL = "pool"


_IN_A_TOOL = "in a @bitexact.record_tool function"
ADVICE = {
    Rule.CLOCK: f"gives another time in a replay; read the clock {_IN_A_TOOL}",
    Rule.RANDOM: f"gives another value in a replay; draw it {_IN_A_TOOL}, or use a seed",
    Rule.ID: f"gives another id in a replay; make it {_IN_A_TOOL}, or derive it with uuid5",
    Rule.NETWORK: f"reaches the network again in a replay; call it {_IN_A_TOOL}",
    Rule.FILE: f"reads files that may differ in a replay; read them {_IN_A_TOOL}",
    Rule.POOL: "leaves the run behind; wrap the function in bitexact.propagate(...)",
}

# These call the argument at this position, with those that follow it.
_CALLERS = {"to_thread": 0, "run_sync": 0, "run_in_executor": 1}
_IN_MEMORY = {"io.StringIO()", "io.BytesIO()"}


def find_breaches(tree: ast.Module) -> Iterator[tuple[Rule, ast.Call]]:
    names = Names(Scopes(tree))
    recorded, uses, rules = RecordedCode(names), Uses(names), _Rules(names)
    for call in names.calls:
        if call in recorded:
            continue
        rule = rules.broken_by(call)
        is_only_a_value = rule in (Rule.CLOCK, Rule.RANDOM, Rule.ID)
        if rule and not (is_only_a_value and uses.is_harmless(call)):
            yield rule, call
        for later in _calls_made_by(call):
            rule = rules.broken_by(later)
            if rule and names.of(later.func) not in catalogue.STOPWATCHES:
                yield rule, later


def _calls_made_by(call: ast.Call) -> Iterator[ast.Call]:
    """The calls behind `default_factory=uuid4` and `to_thread(requests.get, url)`."""
    for keyword in call.keywords:
        if keyword.arg == "default_factory":
            yield ast.copy_location(ast.Call(keyword.value, [], []), keyword.value)
    position = _CALLERS.get(written_name(call.func))
    if position is not None and position < len(call.args):
        function, *given = call.args[position:]
        yield ast.copy_location(ast.Call(function, given, call.keywords), call)


class _Rules:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._handoffs = Handoffs(names)

    def broken_by(self, call: ast.Call) -> Rule | None:
        name = self._names.of(call.func)
        if name in catalogue.CLOCKS or self._reads_clock_by_default(call, name):
            return Rule.CLOCK
        if name in catalogue.DRAWS and not self._was_seeded(call):
            return Rule.RANDOM
        is_bare = not call.args and not call.keywords
        if name in catalogue.IDS or (name in catalogue.IDS_BY_DEFAULT and is_bare):
            return Rule.ID
        if name in catalogue.REQUESTS and not self._goes_to_the_run(call):
            return Rule.NETWORK
        if self._reads_files(call, name):
            return Rule.FILE
        return Rule.POOL if self._handoffs.loses_run(call) else None

    def _reads_clock_by_default(self, call: ast.Call, name: str) -> bool:
        if name not in catalogue.CLOCKS_BY_DEFAULT:
            return False
        moment = argument(call, catalogue.CLOCKS_BY_DEFAULT[name])
        return moment is None or is_none(moment)

    def _generator(self, method: ast.expr) -> object:
        """What tells generators apart: the call that made one, or the name of a module's own."""
        owner = self._names.of(method).rpartition(".")[0]
        if owner.endswith("()") and isinstance(method, ast.Attribute):
            return self._names.value(method.value)
        return owner

    @cached_property
    def _first_seedings(self) -> dict[object, dict[Scope, Position]]:
        seedings: dict[object, dict[Scope, Position]] = {}
        for call in self._names.calls:
            name = self._names.of(call.func)
            if name.endswith(".seed") and "System" not in name and self._names.is_seeded(call):
                places = seedings.setdefault(self._generator(call.func), {})
                places.setdefault(self._names.scopes.around[call], start(call))
        return seedings

    def _was_seeded(self, call: ast.Call) -> bool:
        """Seeded above the call, or in a scope around it."""
        places = self._first_seedings.get(self._generator(call.func), {})
        home = self._names.scopes.around[call.func]
        if home in places and places[home] < start(call):
            return True
        return any(scope in places for scope in home.outwards() if scope is not home)

    def _goes_to_the_run(self, call: ast.Call) -> bool:
        """Whether the address, or the client, is made from `run.base_url`."""
        takes_method = written_name(call.func) in ("request", "stream")
        address = argument(call, 1 if takes_method else 0, "url")
        return any(
            isinstance(part, ast.Attribute)
            and part.attr == "base_url"
            and (self._names.of(part.value) == catalogue.RUN or written_name(part.value) == "run")
            for source in filter(None, (address, call.func))
            for part in self._names.ingredients(source)
        )

    def _reads_files(self, call: ast.Call, name: str) -> bool:
        if name in catalogue.OPENERS or name in catalogue.LOADERS:
            given = argument(call, 0, "fileobj")
            source = self._names.of(given) if given else UNKNOWN
            # An open file was judged where it was opened.
            is_open = source.removesuffix("()") in catalogue.OPENERS
            if is_open or source in _IN_MEMORY or source == "os.devnull":
                return False
            return name in catalogue.LOADERS or self._opens_to_read(call, name)
        # Little but a path has these methods, so they count on a value of unknown type too.
        is_on_unknown = name.startswith(UNKNOWN) and name.endswith((".read_text", ".read_bytes"))
        return name in catalogue.READS or (is_on_unknown and not call.args)

    def _opens_to_read(self, call: ast.Call, name: str) -> bool:
        mode = argument(call, catalogue.OPENERS[name], "mode")
        if mode is None:
            return True
        mode = self._names.value(mode)
        return isinstance(mode, ast.Constant) and "r" in str(mode.value)
