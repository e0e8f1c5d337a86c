"""Which variable each name in a module means, and what was bound to it."""

import ast
from bisect import bisect_right, insort
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Definition = Function | ast.ClassDef
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Position = tuple[int, int]

_ON_ENTRY = (0, 0)
_position = attrgetter("position")


@dataclass(frozen=True)
class Binding:
    """What a variable holds from `position` on. With nothing else set, that is unknown."""

    position: Position
    imported: str | None = None
    definition: Definition | None = None
    value: ast.expr | None = None
    item_of: ast.expr | None = None
    annotation: ast.expr | None = None
    instance_of: ast.ClassDef | None = None


@dataclass(eq=False)
class Variable:
    bindings: list[Binding] = field(default_factory=list)

    def before(self, position: Position) -> Binding | None:
        count = bisect_right(self.bindings, position, key=_position)
        return self.bindings[count - 1] if count else None

    @property
    def last(self) -> Binding:
        return self.bindings[-1] if self.bindings else Binding(_ON_ENTRY)


@dataclass(eq=False)
class Scope:
    node: ast.AST
    outer: "Scope | None" = None
    variables: dict[str, Variable] = field(default_factory=dict)

    def variable(self, name: str) -> Variable:
        return self.variables.setdefault(name, Variable())

    def outwards(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.outer


def start(node: ast.expr) -> Position:
    return node.lineno, node.col_offset


def _end(node: ast.expr | ast.stmt) -> Position:
    return node.end_lineno or node.lineno, node.end_col_offset or 0


def is_none(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


class Scopes:
    """A module's nodes, each with its parent and its scope.

    Branches are not followed: a name means the last binding above it in its own scope, or else
    the last one in a scope around it. What a method assigns to `self` belongs to its class.
    """

    def __init__(self, tree: ast.Module) -> None:
        self.module = Scope(tree)
        self.parent: dict[ast.AST, ast.AST] = {}
        self.around: dict[ast.AST, Scope] = {}
        self.inside: dict[ast.AST, Scope] = {}
        self.star_imports: list[str] = []
        # A stack, since generated code nests deeper than Python recurses.
        pending: list[tuple[ast.AST, Scope]] = [(tree, self.module)]
        while pending:
            node, scope = pending.pop()
            self.around[node] = scope
            children = self._children(node, scope)
            self.parent.update((child, node) for child, _ in children)
            self._note_bindings(node, scope)
            pending.extend(reversed(children))

    def look_up(self, name: ast.Name) -> tuple[Variable, Binding] | None:
        """None for a builtin, or a name that the file never binds."""
        return self._look_up(name, self.around[name])

    def _look_up(self, name: ast.Name, home: Scope) -> tuple[Variable, Binding] | None:
        has_run_to_here = True
        for scope in home.outwards():
            variable = scope.variables.get(name.id)
            if variable and (scope is home or not isinstance(scope.node, ast.ClassDef)):
                if has_run_to_here and (binding := variable.before(start(name))):
                    return variable, binding
                is_local = isinstance(scope.node, Function | _Comprehension)
                if is_local or not has_run_to_here or isinstance(name.ctx, ast.Store):
                    return variable, variable.last
            has_run_to_here &= not isinstance(scope.node, Function)
        return None

    def _children(self, node: ast.AST, scope: Scope) -> list[tuple[ast.AST, Scope]]:
        children = [
            child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr_context)
        ]
        if not isinstance(node, Definition | _Comprehension):
            return [(child, scope) for child in children]
        inner = self.inside[node] = Scope(node, scope)
        if isinstance(node, _Comprehension):
            return [(child, inner) for child in children]
        # Decorators and defaults run where the function is defined.
        body = {node.body} if isinstance(node, ast.Lambda) else set(node.body)
        return [(child, inner if child in body else scope) for child in children]

    def _note_bindings(self, node: ast.AST, scope: Scope) -> None:
        match node:
            case ast.Name(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                self._note_target(node, scope)
            case ast.Import():
                for alias in node.names:
                    module = alias.name if alias.asname else alias.name.partition(".")[0]
                    _bind(scope, alias.asname or module, Binding(_end(node), imported=module))
            case ast.ImportFrom():
                package = "." * node.level + (node.module or "")
                for alias in node.names:
                    if alias.name == "*":
                        self.star_imports.append(package)
                    binding = Binding(_end(node), imported=f"{package}.{alias.name}")
                    _bind(scope, alias.asname or alias.name, binding)
            case ast.Global() | ast.Nonlocal():
                for name in node.names:
                    owners = (outer for outer in scope.outwards() if name in outer.variables)
                    owner = next(owners, scope) if isinstance(node, ast.Nonlocal) else self.module
                    scope.variables[name] = owner.variable(name)
            case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)):
                _bind(scope, name, Binding((node.lineno, node.col_offset)))
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                _bind(scope, node.name, Binding(_end(node), definition=node))
        if isinstance(node, Function):
            self._note_parameters(node, scope)

    def _note_parameters(self, function: Function, outer: Scope) -> None:
        given = function.args
        parameters = [*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg]
        for parameter in filter(None, parameters):
            if parameter.arg in ("self", "cls") and isinstance(outer.node, ast.ClassDef):
                binding = Binding(_ON_ENTRY, instance_of=outer.node)
            else:
                binding = Binding(_ON_ENTRY, annotation=parameter.annotation)
            _bind(self.inside[function], parameter.arg, binding)

    def _note_target(self, target: ast.Name | ast.Attribute, scope: Scope) -> None:
        binding = self._binding_of(target)
        if isinstance(target, ast.Name):
            if isinstance(self.parent[target], ast.NamedExpr):
                scope = next(s for s in scope.outwards() if not isinstance(s.node, _Comprehension))
            _bind(scope, target.id, binding)
        elif isinstance(target.value, ast.Name):
            found = self._look_up(target.value, scope)
            if found and found[1].instance_of:
                _bind(self.inside[found[1].instance_of], target.attr, binding)

    def _binding_of(self, target: ast.expr) -> Binding:
        match self.parent[target]:
            case ast.Assign(value=value) | ast.NamedExpr(value=value):
                return Binding(_end(value), value=value)
            case ast.withitem(context_expr=value):
                return Binding(_end(value), value=value)
            case ast.AnnAssign(value=given, annotation=annotation) as statement:
                return Binding(_end(statement), value=given, annotation=annotation)
            case ast.For(iter=items) | ast.AsyncFor(iter=items):
                return Binding(_end(items), item_of=items)
            case ast.comprehension(iter=items):
                return Binding(_ON_ENTRY, item_of=items)
            case ast.AugAssign() as statement:
                return Binding(_end(statement), value=target)
        return Binding(start(target))


def _bind(scope: Scope, name: str, binding: Binding) -> None:
    variable = scope.variable(name)
    # None stands in for a failed import or a closed client, and nothing is called on it.
    if binding.annotation or not is_none(binding.value):
        insort(variable.bindings, binding, key=_position)
