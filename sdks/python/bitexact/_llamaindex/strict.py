"""Getting a strict-mode gap past the dispatcher, which discards whatever a handler raises."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

from llama_index.core.instrumentation.dispatcher import Dispatcher
from llama_index.core.instrumentation.span import active_span_id

from bitexact._errors import CaptureGap

# Handlers are notified without an await, so a thread holds one gap at most.
_held = threading.local()


def raise_once_notified(gap: CaptureGap) -> None:
    _held.gap = gap


@functools.cache
def patch_dispatcher() -> None:
    Dispatcher.span_enter = _abandoning(_raising(Dispatcher.span_enter))
    Dispatcher.span_exit = _raising(Dispatcher.span_exit)
    Dispatcher.span_drop = _raising(Dispatcher.span_drop)


def _raising(notify: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(notify)
    def notify_and_raise(*args: Any, **kwargs: Any) -> None:
        notify(*args, **kwargs)
        if gap := vars(_held).pop("gap", None):
            raise gap

    return notify_and_raise


def _abandoning(enter: Callable[..., None]) -> Callable[..., None]:
    """LlamaIndex expects no error here, and would leave the span open and current."""

    @functools.wraps(enter)
    def span_enter(
        self: Any,
        id_: str,
        bound_args: object,
        instance: object = None,
        parent_id: str | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        try:
            enter(self, id_, bound_args, instance, parent_id, *args, **kwargs)
        except CaptureGap as gap:
            active_span_id.set(parent_id)
            self.span_drop(id_=id_, bound_args=bound_args, instance=instance, err=gap)
            raise

    return span_enter
