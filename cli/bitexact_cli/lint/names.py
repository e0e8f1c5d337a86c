"""What an expression stands for, through imports, variables and annotations."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from bitexact_cli.lint.catalogue import KNOWN, PATH, SEEDABLE, USUAL_SPELLING
from bitexact_cli.lint.scopes import Binding, Definition, Scopes, Variable, is_none

UNKNOWN = "?"
_SEEDED = "seeded"
_MOST_STEPS = 50
_MOST_INGREDIENTS = 200
_LONGEST_NAME = 500


def argument(call: ast.Call, position: int, keyword: str | None = None) -> ast.expr | None:
    """The argument at a position or under a keyword, or the `*` or `**` that may hold it."""
    by_keyword = {given.arg: given.value for given in call.keywords}
    if keyword and keyword in by_keyword:
        return by_keyword[keyword]
    for index, given in enumerate(call.args):
        if index == position or isinstance(given, ast.Starred):
            return given
    return by_keyword.get(None)


def written_name(node: ast.expr) -> str:
    """The last word of `a.b.c`, as the source has it."""
    if isinstance(node, ast.Name):
        return node.id
    return node.attr if isinstance(node, ast.Attribute) else ""


class Names:
    """Spells expressions as dotted names.

    After `s = requests.Session()`, `s.get` is `requests.Session().get`. `[]` is an item, `?`
    is unknown, and `#3` is a function or class of this file.
    """

    def __init__(self, scopes: Scopes) -> None:
        self.scopes = scopes
        self.calls = [node for node in scopes.around if isinstance(node, ast.Call)]
        self._labels = {
            node: f"#{number}"
            for number, node in enumerate(scopes.inside)
            if isinstance(node, Definition)
        }
        self._definitions = {label: node for node, label in self._labels.items()}
        self._spelt: dict[ast.expr, str] = {}
        self._steps = 0

    def of(self, node: ast.expr) -> str:
        if node not in self._spelt:
            if self._steps == _MOST_STEPS:
                return UNKNOWN
            self._spelt[node] = UNKNOWN  # What a variable defined by itself comes to.
            self._steps += 1
            name = self._spell(node)
            self._steps -= 1
            is_long = len(name) > _LONGEST_NAME
            self._spelt[node] = UNKNOWN if is_long else USUAL_SPELLING.get(name, name)
        return self._spelt[node]

    def definition(self, node: ast.expr) -> Definition | None:
        return self._definitions.get(self.of(node))

    def look_up(self, node: ast.AST) -> tuple[Variable, Binding] | None:
        """The variable behind a name, or behind an attribute of one of this file's classes."""
        if isinstance(node, ast.Name):
            return self.scopes.look_up(node)
        if isinstance(node, ast.Attribute):
            for owner in self._lineage(self.of(node.value)):
                if member := self.scopes.inside[owner].variables.get(node.attr):
                    return member, member.last
        return None

    def value(self, node: ast.expr) -> ast.expr:
        """The expression that a variable was given. Anything else is its own value."""
        for _ in range(_MOST_STEPS):
            found = self.look_up(node)
            if not found or not found[1].value:
                break
            node = found[1].value
        return node

    def ingredients(self, node: ast.AST) -> Iterator[ast.AST]:
        """The parts of an expression and of the values of the variables in it, nearest first."""
        pending, seen = [node], {node}
        for part in islice(pending, _MOST_INGREDIENTS):
            yield part
            following = list(ast.iter_child_nodes(part))
            if found := self.look_up(part):
                following += filter(None, (found[1].value, found[1].item_of))
            pending += (each for each in following if each not in seen)
            seen.update(following)

    @cached_property
    def reads(self) -> dict[Variable, list[ast.expr]]:
        reads: dict[Variable, list[ast.expr]] = defaultdict(list)
        for node in self.scopes.around:
            is_read = isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load)
            if is_read and isinstance(node, ast.expr) and (found := self.look_up(node)):
                reads[found[0]].append(node)
        return reads

    def is_seeded(self, call: ast.Call) -> bool:
        seed = next(iter([*call.args, *(given.value for given in call.keywords)]), None)
        if seed is None or is_none(seed):
            return False
        return self.of(seed).removesuffix("()") not in SEEDABLE

    def _spell(self, node: ast.expr) -> str:
        if found := self.look_up(node):
            return self._spell_binding(found[1])
        match node:
            case ast.Name(id=name):
                offered = (f"{module}.{name}" for module in self.scopes.star_imports)
                return next((each for each in offered if each in KNOWN), name)
            case ast.Attribute():
                return f"{self._foreign_base(self.of(node.value))}.{node.attr}"
            case ast.Call():
                return self._spell_result(node)
            case ast.Subscript():
                return f"{self.of(node.value)}[]"
            case ast.Lambda():
                return self._labels[node]
            case ast.Await(value=inner) | ast.NamedExpr(value=inner):
                return self.of(inner)
            case ast.BoolOp(values=options):
                return self._first_known(*options)
            case ast.IfExp():
                return self._first_known(node.body, node.orelse)
            case ast.BinOp(op=ast.Div()) if PATH in (self.of(node.left), self.of(node.right)):
                return PATH
        return UNKNOWN

    def _first_known(self, *options: ast.expr) -> str:
        return next((name for name in map(self.of, options) if name[0] != UNKNOWN), UNKNOWN)

    def _spell_result(self, call: ast.Call) -> str:
        called = self.of(call.func)
        if called in SEEDABLE and self.is_seeded(call):
            return _SEEDED
        if called.endswith((".enter_context", ".enter_async_context")) and call.args:
            return self.of(call.args[0])
        match self._definitions.get(called):
            case ast.FunctionDef(returns=returns) | ast.AsyncFunctionDef(returns=returns):
                return self._spell_instance(returns)
        return f"{called}()"

    def _spell_binding(self, binding: Binding) -> str:
        if binding.imported:
            name, *rest = binding.imported.split(".")
            for part in rest:
                name = f"{USUAL_SPELLING.get(name, name)}.{part}"
            return name
        if binding.definition:
            return self._labels[binding.definition]
        if binding.instance_of:
            return f"{self._labels[binding.instance_of]}()"
        if binding.item_of:
            return f"{self.of(binding.item_of)}[]"
        name = self.of(binding.value) if binding.value else UNKNOWN
        declared = self._spell_instance(binding.annotation)
        # A generator that is only declared may well have been seeded by whoever made it.
        is_generator = declared.startswith(("random.Random(", "numpy.random."))
        return name if declared == UNKNOWN or is_generator else declared

    def _spell_instance(self, annotation: ast.expr | None) -> str:
        match annotation:
            case ast.Name() | ast.Attribute():
                name = f"{self.of(annotation)}()"
                is_known = name[0] == "#" or name.removesuffix("()") in KNOWN
                return USUAL_SPELLING.get(name, name) if is_known else UNKNOWN
            case ast.BinOp(left=kind, right=other) if is_none(other):
                return self._spell_instance(kind)
            case ast.Subscript(slice=kind) if self.of(annotation.value) == "typing.Optional":
                return self._spell_instance(kind)
        return UNKNOWN

    def _lineage(self, name: str) -> list[ast.ClassDef]:
        """The class of this file that a name is, or is an instance of, and its bases here."""
        first = self._definitions.get(name.removesuffix("()"))
        classes = [first] if isinstance(first, ast.ClassDef) else []
        for each in classes:
            for base in map(self.definition, each.bases):
                if isinstance(base, ast.ClassDef) and base not in classes:
                    classes.append(base)
        return classes

    def _foreign_base(self, name: str) -> str:
        """An instance of this file's subclass of a pool or a session is one of those."""
        bases = (self.of(base) for each in self._lineage(name) for base in each.bases)
        pools = (base for base in bases if base in KNOWN and base not in SEEDABLE)
        return next((f"{base}()" for base in pools), name)
