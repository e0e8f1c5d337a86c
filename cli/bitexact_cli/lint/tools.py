"""Which code runs only inside a recorded tool, and so never in a replay."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from bitexact_cli.lint.names import Names, written_name
from bitexact_cli.lint.scopes import Function, Variable

_RECORDERS = ("record_tool", "record_tools")


class RecordedCode:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._tools = set(self._find_tools())
        self._functions = self._tools | self._find_helpers()

    def __contains__(self, node: ast.AST) -> bool:
        return not self._functions.isdisjoint(self._enclosing(node))

    def _enclosing(self, node: ast.AST) -> list[ast.AST]:
        return [scope.node for scope in self._names.scopes.around[node].outwards()]

    def _is_recorder(self, node: ast.expr) -> bool:
        """Whichever module it comes from, since projects re-export it."""
        name = self._names.of(node).removesuffix("()")
        if name == "functools.partial" and isinstance(made := self._names.value(node), ast.Call):
            name = self._names.of(made.args[0]) if made.args else name
        return name.rpartition(".")[2] in _RECORDERS

    def _find_tools(self) -> Iterator[ast.AST]:
        for node in self._names.scopes.inside:
            if any(map(self._is_recorder, getattr(node, "decorator_list", ()))):
                yield node
        handed_over: list[ast.expr] = []
        for call in self._names.calls:
            given = [*call.args, *(keyword.value for keyword in call.keywords)]
            if self._names.of(call.func) == "map" and given and self._is_recorder(given[0]):
                handed_over += given[1:]
            elif self._is_recorder(call.func) and not self._is_tool(call.func):
                handed_over += given
        yield from self._functions_in(handed_over)

    def _is_tool(self, node: ast.expr) -> bool:
        """`record_tool(f)` is a tool, while `record_tool(name=...)` still waits for one."""
        made = self._names.value(node)
        return isinstance(made, ast.Call) and bool(made.args) and self._is_recorder(made.func)

    def _functions_in(self, given: list[ast.expr]) -> Iterator[ast.AST]:
        """The functions handed over: alone, in a list, or in a wrapper such as `Tool(func=f)`."""
        pending: list[ast.AST] = list(given)
        seen: set[ast.AST] = set()
        opened: set[Variable] = set()
        while pending:
            if (node := pending.pop()) in seen:
                continue
            seen.add(node)
            if isinstance(node, Function):
                yield node
            elif isinstance(node, ast.expr) and (definition := self._names.definition(node)):
                if isinstance(definition, Function):
                    yield definition
            elif isinstance(node, ast.Call):
                pending += [*node.args, *node.keywords, *self._tool_methods(node)]
            elif found := self._names.look_up(node):
                pending += self._contents(found[0]) if found[0] not in opened else []
                opened.add(found[0])
            else:
                pending += ast.iter_child_nodes(node)

    def _contents(self, variable: Variable) -> Iterator[ast.AST]:
        """All that a variable is given, on any branch, and all that is added to it."""
        parent = self._names.scopes.parent
        for binding in variable.bindings:
            for given in filter(None, (binding.value, binding.item_of)):
                yield parent[given] if isinstance(parent[given], ast.AugAssign) else given
        for read in self._names.reads[variable]:
            match parent[parent[read]]:
                case ast.Call(func=ast.Attribute(attr="append" | "extend" | "insert")) as call:
                    yield from call.args if parent[read] is call.func else ()

    def _tool_methods(self, call: ast.Call) -> list[ast.AST]:
        """What runs when an instance of one of this file's classes is used as a tool."""
        made = self._names.definition(call.func)
        body = made.body if isinstance(made, ast.ClassDef) else []
        return [each for each in body if getattr(each, "name", "") in ("__call__", "_run", "_arun")]

    def _find_helpers(self) -> set[ast.AST]:
        """The private functions that recorded tools reach, and nothing else does."""
        helpers: dict[str, set[ast.AST]] = defaultdict(set)
        for node, scope in self._names.scopes.inside.items():
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                is_nested = scope.outer is not None and isinstance(scope.outer.node, Function)
                is_private = node.name.startswith("_") and not node.name.endswith("__")
                if (is_private or is_nested) and not self._is_check(node):
                    helpers[node.name].add(node)
        candidates = set[ast.AST]().union(*helpers.values()) - self._tools

        from_tools: set[ast.AST] = set()
        from_elsewhere: set[ast.AST] = set()
        callees: dict[ast.AST, set[ast.AST]] = defaultdict(set)
        for node in self._names.scopes.around:
            if isinstance(node, ast.expr) and (alike := helpers.get(written_name(node))):
                # On an object of unknown type, a method could be any of that name.
                definition = self._names.definition(node)
                meant = ({definition} if definition else alike) & candidates
                enclosing = self._enclosing(node)
                if not self._tools.isdisjoint(enclosing):
                    from_tools |= meant
                elif caller := next((each for each in enclosing if each in candidates), None):
                    callees[caller] |= meant
                else:
                    from_elsewhere |= meant
        reached = _reach(from_tools, callees)
        return reached - _reach(from_elsewhere | (candidates - reached), callees)

    def _is_check(self, function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
        return any("record_check" in self._names.of(each) for each in function.decorator_list)


def _reach(first: set[ast.AST], callees: dict[ast.AST, set[ast.AST]]) -> set[ast.AST]:
    reached, pending = set(first), list(first)
    while pending:
        new = callees[pending.pop()] - reached
        reached |= new
        pending += new
    return reached
