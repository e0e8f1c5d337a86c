"""The LangChain callback handler: it pairs each start with its end, and reports the call."""

from __future__ import annotations

import functools
import sys
from collections import deque
from collections.abc import Callable, Hashable
from time import time_ns
from typing import Any
from weakref import WeakValueDictionary

from langchain_core.callbacks import BaseCallbackHandler

from bitexact._framework_types import interrupts_in
from bitexact._governance import ABSENT
from bitexact._langchain import mapping
from bitexact._langchain.mapping import Node
from bitexact._reporter import Reporter
from bitexact._reports import Report
from bitexact._settings import is_strict
from bitexact._sightings import MODEL, Call
from bitexact._underway import Begun, Underway

_REMEMBERED_INTERRUPTS = 256

# With a handler on a model and another on its agent, the first to hear of a call reports it.
_first_heard: WeakValueDictionary[Hashable, Begun[Node]] = WeakValueDictionary()


def _guarded(callback: Callable[..., None]) -> Callable[..., None]:
    where = f"langchain:{callback.__name__}"

    @functools.wraps(callback)
    def guarded(self: BitExactHandler, *args: Any, **kwargs: Any) -> None:
        with self._reporter.guard(where):
            callback(self, *args, **kwargs)

    return guarded


class BitExactHandler(BaseCallbackHandler):  # type: ignore[misc]
    # Otherwise an async agent hands each event, and each token, to a worker thread.
    run_inline = True

    def __init__(self, reporter: Reporter, capture_llm: str, project: str | None) -> None:
        self._reporter = reporter
        self._capture_llm = capture_llm
        self._project = project
        self._underway: Underway[Node] = Underway(reporter)
        self._interrupts: deque[object] = deque(maxlen=_REMEMBERED_INTERRUPTS)

    @property
    def raise_error(self) -> bool:
        return is_strict()

    def __deepcopy__(self, memo: object) -> BitExactHandler:
        """A copy of a model or a tool still reports to the same run."""
        return self

    @_guarded
    def on_chain_start(self, serialized: Any, inputs: Any, **event: Any) -> None:
        self._begin(event)

    @_guarded
    def on_chain_end(self, outputs: Any, **event: Any) -> None:
        self._end(event)

    @_guarded
    def on_chain_error(self, error: BaseException, **event: Any) -> None:
        if (begun := self._end(event)) and (interrupts := self._new_interrupts(error)):
            self._report(begun, mapping.interrupt(begun.details, interrupts))

    @_guarded
    def on_chat_model_start(self, serialized: Any, messages: Any, **event: Any) -> None:
        self._begin_model(event, functools.partial(mapping.chat_request, messages))

    @_guarded
    def on_llm_start(self, serialized: Any, prompts: Any, **event: Any) -> None:
        self._begin_model(event, functools.partial(mapping.completion_request, prompts))

    def on_llm_new_token(self, token: Any, **event: Any) -> None:
        """A chat stream states no response id, but a request made after this is another's."""
        if (begun := self._underway.get(event.get("run_id"))) and begun.details.answered_ns is None:
            begun.details = begun.details._replace(answered_ns=time_ns())

    @_guarded
    def on_llm_end(self, response: Any, **event: Any) -> None:
        self._end_model(event, response, ABSENT)

    @_guarded
    def on_llm_error(self, error: BaseException, **event: Any) -> None:
        self._end_model(event, event.get("response"), error)

    @_guarded
    def on_tool_start(self, serialized: Any, input_str: Any, **event: Any) -> None:
        args = mapping.tool_arguments(input_str, event.get("inputs"))
        self._begin(event, "tool_call", (serialized or {}).get("name") or event.get("name"), args)

    @_guarded
    def on_tool_end(self, output: Any, **event: Any) -> None:
        if begun := self._end(event):
            call = mapping.tool_as_call(begun.details, begun.since_ns)
            self._report(begun, mapping.tool_result(begun.details, output, call))

    @_guarded
    def on_tool_error(self, error: BaseException, **event: Any) -> None:
        self._new_interrupts(error)
        if begun := self._end(event):
            call = mapping.tool_as_call(begun.details, begun.since_ns)
            self._report(begun, mapping.tool_error(begun.details, error, call))

    @_guarded
    def on_retriever_start(self, serialized: Any, query: Any, **event: Any) -> None:
        self._begin(event, "context", event.get("name"), query)

    @_guarded
    def on_retriever_end(self, documents: Any, **event: Any) -> None:
        if begun := self._end(event):
            self._report(begun, mapping.retrieval(begun.details, documents, None))

    @_guarded
    def on_retriever_error(self, error: BaseException, **event: Any) -> None:
        if begun := self._end(event):
            self._report(begun, mapping.retrieval(begun.details, [], error))

    def _begin_model(self, event: dict[str, Any], request: Callable[[Any], object]) -> None:
        if self._capture_llm == "never":
            self._begin(event)
        else:
            params = event.get("invocation_params") or {}
            name = params.get("model") or params.get("model_name")
            self._begin(event, "model", name, request(params))

    def _end_model(self, event: dict[str, Any], result: Any, error: object) -> None:
        if (begun := self._end(event)) and begun.kind:
            call = Call(MODEL, begun.since_ns, begun.details.answered_ns or time_ns())
            report = mapping.model(begun.details, result, error, call)
            is_dropped_if_observed = self._capture_llm == "auto"
            self._report(begun, report if is_dropped_if_observed else report._replace(call=None))

    def _begin(
        self, event: dict[str, Any], kind: str | None = None, name: Any = None, asked: object = None
    ) -> None:
        run_id, parent_id = event["run_id"], event.get("parent_run_id")
        if parent := self._underway.get(parent_id):
            trace_id = parent.details.trace_id
            tool_run_id = parent_id if parent.kind == "tool_call" else parent.details.tool_run_id
        else:
            trace_id, tool_run_id = _langsmith_trace_id() if parent_id else run_id, None
        metadata = event.get("metadata") or {}
        node = Node(
            run_id,
            parent_id,
            trace_id,
            tool_run_id,
            metadata,
            name,
            asked,
            event.get("tool_call_id"),
        )
        call = mapping.tool_as_call(node, 0) if kind == "tool_call" else Call(MODEL, 0)
        begun = self._underway.begin(run_id, node, kind, None if kind == "context" else call)
        if _first_heard.setdefault((begun.recording, run_id, kind), begun) is not begun:
            self._underway.settle(begun)
        elif self._project and not parent:
            # An entry of its own, since every call in the trace may turn out to be observed.
            link = mapping.langsmith_link(node, self._project)
            self._reporter.report(link._replace(meta=self._with_project(link)))

    def _end(self, event: dict[str, Any]) -> Begun[Node] | None:
        """Return the start of a call that is still to be reported. A missing one was a gap."""
        begun = self._underway.end(event["run_id"])
        if begun is None or begun.is_settled:
            return None
        _first_heard.pop((begun.recording, event["run_id"], begun.kind), None)
        return begun

    def _report(self, begun: Begun[Node], report: Report) -> None:
        meta = {**self._with_project(report), "duration_us": begun.duration_us()}
        self._reporter.report(report._replace(meta=meta))

    def _with_project(self, report: Report) -> dict[str, object]:
        return {**report.meta, "langsmith_project": self._project}

    def _new_interrupts(self, error: BaseException) -> list[Any]:
        """An interrupt is raised through every chain above the one that it paused."""
        known = {id(interrupt) for interrupt in tuple(self._interrupts)}
        new = [interrupt for interrupt in interrupts_in(error) or () if id(interrupt) not in known]
        self._interrupts.extend(new)
        return new


def _langsmith_trace_id() -> object:
    """Under a function that LangSmith traces, the trace began above what LangChain tells us."""
    helpers = sys.modules.get("langsmith.run_helpers")
    return getattr(helpers and helpers.get_current_run_tree(), "trace_id", None)
