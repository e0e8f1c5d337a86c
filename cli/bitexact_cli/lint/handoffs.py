"""Whether a call hands work to a pool, a thread or a process without the run."""

import ast
import re
from functools import cached_property

from bitexact_cli.lint.catalogue import HANDOFFS, OPENS_A_RUN, POOL_METHODS
from bitexact_cli.lint.names import Names, argument, written_name
from bitexact_cli.lint.scopes import is_none

_POOL = re.compile(r"(pool|executor)$", re.I)
_IN_COPIED_CONTEXT = "contextvars.copy_context().run"


class Handoffs:
    def __init__(self, names: Names) -> None:
        self._names = names

    def loses_run(self, call: ast.Call) -> bool:
        if isinstance(made := self._names.definition(call.func), ast.ClassDef):
            return self._is_thread_without_run(made)
        place = HANDOFFS.get(self._names.of(call.func)) or self._place_by_name(call.func)
        work = argument(call, *place) if place else None
        spread = [each.value for each in call.keywords if each.arg is None]
        if work is None or is_none(work) or work in spread:
            return False
        if any("copy_context()" in self._names.of(each.value) for each in call.keywords):
            return False
        return not isinstance(work, ast.Starred) and not self._has_run(work)

    def _is_thread_without_run(self, made: ast.ClassDef) -> bool:
        """A subclass of Thread with a `run` of its own, that nowhere carries or joins a run."""
        is_thread = "threading.Thread" in map(self._names.of, made.bases)
        if not is_thread or "run" not in self._names.scopes.inside[made].variables:
            return False
        parts = (part for part in ast.walk(made) if isinstance(part, ast.expr))
        return made not in self._openers and not any(map(self._is_carried, parts))

    def _place_by_name(self, method: ast.expr) -> tuple[int, str] | None:
        """A pool that is made elsewhere is known only by what it is called."""
        if not isinstance(method, ast.Attribute) or method.attr not in POOL_METHODS:
            return None
        kind = self._names.of(method.value)
        # A class of this file has its own idea of submitting, and LangChain's pools carry context.
        if kind.startswith("#") or kind.endswith(
            ("ContextThreadPoolExecutor()", "get_executor_for_config()")
        ):
            return None
        return (0, "fn") if _POOL.search(written_name(method.value)) else None

    def _has_run(self, work: ast.expr) -> bool:
        made = self._names.value(work)
        if isinstance(made, ast.Call) and self._names.of(made.func) == "functools.partial":
            work = argument(made, 0) or work
        if self._is_carried(work):
            return True
        if isinstance(work := self._names.value(work), ast.Lambda):
            # `propagate` inside the lambda would be called on the other thread, too late.
            called = work.body.func if isinstance(work.body, ast.Call) else None
            if isinstance(called, ast.Name | ast.Attribute):
                return self._is_carried(called) or self._names.definition(called) in self._openers
        return self._names.definition(work) in self._openers

    def _is_carried(self, work: ast.expr) -> bool:
        if (found := self._names.look_up(work)) and found[1].item_of:
            match self._names.value(found[1].item_of):
                case ast.ListComp(elt=item) | ast.List(elts=[item, *_]):
                    work = item
        name = self._names.of(work)
        decorators = getattr(self._names.definition(work), "decorator_list", ())
        return name == _IN_COPIED_CONTEXT or any(
            f".{each}".endswith(".propagate()")
            for each in (name, *(f"{self._names.of(decorator)}()" for decorator in decorators))
        )

    @cached_property
    def _openers(self) -> set[ast.AST]:
        """The functions that open or join a run themselves."""
        return {
            scope.node
            for call in self._names.calls
            if self._names.of(call.func) in OPENS_A_RUN
            for scope in self._names.scopes.around[call].outwards()
        }
