"""Google ADK's tool calls, as its plugin callbacks report them."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bitexact._adk_plugin import RecordingPlugin
    from bitexact._run import Run

__all__ = ["plugin"]


def plugin(run: Run | None = None, *, name: str = "bitexact") -> RecordingPlugin:
    """Return an ADK plugin that records tool calls. List it after the app's other plugins.

    It records into `run`, or else into the run where each callback fires.
    """
    from bitexact._adk_plugin import RecordingPlugin

    return RecordingPlugin(name, run)
