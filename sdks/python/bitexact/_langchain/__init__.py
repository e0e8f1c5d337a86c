"""`langchain_handler`, which imports LangChain only when it is called."""

from __future__ import annotations

import os
from typing import Any, Literal

from bitexact import _rules as rules
from bitexact._errors import BadArgument
from bitexact._reporter import Reporter
from bitexact._run import Run

_WHERE = "langchain_handler"
_CAPTURES = ("auto", "always", "never")


def langchain_handler(
    run: Run | None = None,
    *,
    capture_llm: Literal["auto", "always", "never"] | bool = "auto",
    langsmith_project: str | None = None,
) -> Any:
    """Return a callback handler that records what LangChain reports, as asserted entries.

    It records into `run`, else into the run where each event arrives, else into the one that it
    was made in. `capture_llm="auto"` leaves out the model calls that the run observed itself; True
    keeps them all and False none. `langsmith_project` defaults to `$LANGSMITH_PROJECT`.
    """
    from bitexact._langchain.handler import BitExactHandler

    reporter = Reporter("langchain", run, stays=True)
    if isinstance(capture_llm, bool):
        capture_llm = "always" if capture_llm else "never"
    if capture_llm not in _CAPTURES:
        problem = 'must be "auto", True or False'
        reporter.reject(BadArgument("capture_llm", capture_llm, problem), _WHERE)
        capture_llm = "auto"
    project = langsmith_project or os.environ.get("LANGSMITH_PROJECT") or None
    if bad := rules.optional(rules.text)("langsmith_project", project):
        reporter.reject(bad, _WHERE)
        project = None
    return BitExactHandler(reporter, capture_llm, project)
