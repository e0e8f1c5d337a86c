"""LlamaIndex's tool calls, read from the spans that it opens around them."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bitexact._llamaindex.handler import ToolSpanHandler
    from bitexact._run import Run

__all__ = ["instrument"]


def instrument(run: Run | None = None) -> ToolSpanHandler:
    """Record every call of a LlamaIndex tool, in the run where it ends. Call it once, at startup.

    With `run`, calls that carry no run go to that one for as long as it is open. Returns the span
    handler, which is the same one each time.
    """
    from bitexact._llamaindex.handler import register

    return register(run)
