"""One call, one entry, where a framework's span and a library's span inside it both state it.

Only a span and its direct parent can be one call. In doubt they are two. No I/O.
"""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from bitexact._otel.mapping import MAIN_COUNTS, TOOL_CALL, SpanCall
from bitexact._sightings import MODEL

_REMEMBERED_SIBLINGS = 16

# A trace id and a span id.
_Key = tuple[str | None, str | None]


def fold(calls: Iterable[SpanCall]) -> list[SpanCall]:
    """Join the spans that state one call, and return the calls in start-time order."""
    done: list[SpanCall] = []
    waiting: dict[_Key, SpanCall] = {}
    for call in calls:
        if call.trace_id and call.span_id:
            waiting.setdefault((call.trace_id, call.span_id), call)
        else:
            done.append(call)
    places = {key: place for place, key in enumerate(waiting)}
    children_left = Counter((call.trace_id, call.parent_id) for call in waiting.values())
    inside: defaultdict[_Key, list[SpanCall]] = defaultdict(list)
    ready = [key for key in waiting if not children_left[key]]
    for key in ready:  # It grows, so that each span comes after all that it encloses.
        call, inners = waiting.pop(key), inside.pop(key, [])
        restated = _restated(call, inners)
        if len(restated) == 1:
            inners.remove(restated[0])
            call = _joined(restated[0], call)
        elif restated:
            call = _as_repeat(call, restated)
        done += inners
        parent = call.trace_id, call.outer_parent_id
        inside[parent].append(call)
        children_left[parent] -= 1
        if parent in waiting and not children_left[parent]:
            ready.append(parent)
    done += [call for inners in inside.values() for call in inners]
    done += waiting.values()  # Those that name each other as parents.
    return sorted(done, key=lambda c: (c.since_ns, places.get((c.trace_id, c.span_id), 0)))


class Recorded:
    """The latest spans on the record, without their content. Each step is atomic under threads."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._spans: OrderedDict[tuple[str, _Key], SpanCall] = OrderedDict()
        self._inside: OrderedDict[tuple[str, _Key], tuple[SpanCall, ...]] = OrderedDict()

    def sift(self, calls: Iterable[SpanCall], run: str = "") -> list[SpanCall]:
        """Fold the calls of new spans, and mark those that a recorded span has stated already."""
        folded = fold(c for c in calls if (run, (c.trace_id, c.span_id)) not in self._spans)
        taken: set[_Key] = set()
        for index, call in enumerate(folded):
            parent = call.trace_id, call.outer_parent_id
            if inners := _restated(
                call, self._inside.get((run, (call.trace_id, call.span_id)), ())
            ):
                folded[index] = _as_repeat(call, inners)
            elif (outer := self._spans.get((run, parent))) and _restated(outer, [call]):
                # An enclosing span that came first stands for one call, and no more.
                if parent not in taken and not _restated(
                    outer, self._inside.get((run, parent), ())
                ):
                    folded[index] = _as_repeat(call, [outer])
                taken.add(parent)
        return folded

    def note(self, call: SpanCall, run: str = "") -> None:
        if not (call.trace_id and call.span_id):
            return
        sketch = call._replace(fields=dict.fromkeys(call.fields))
        for span_id in (call.span_id, *call.outer_ids):
            remember(self._spans, (run, (call.trace_id, span_id)), sketch, self._most)
        if call.outer_parent_id:
            parent = run, (call.trace_id, call.outer_parent_id)
            siblings = (*self._inside.get(parent, ()), sketch)[-_REMEMBERED_SIBLINGS:]
            remember(self._inside, parent, siblings, self._most // _REMEMBERED_SIBLINGS)


def remember(latest: OrderedDict[Any, Any], key: object, value: object, most: int) -> None:
    latest.pop(key, None)
    latest[key] = value
    if len(latest) > most:
        with suppress(KeyError):
            latest.popitem(last=False)


def may_restate(outer: SpanCall, inner: SpanCall) -> bool:
    """Tell whether these can be one call. The outer span need not have ended."""
    if outer.kind != inner.kind:
        return False
    if outer.kind == MODEL:
        return True
    # One instrumentation reports a call once, so a tool span inside its own like is recursion.
    return (
        outer.kind == TOOL_CALL
        and outer.reporters.isdisjoint(inner.reporters)
        and False not in _agreements(outer, inner, "tool", "tool_call_id")
    )


def _restated(outer: SpanCall, inners: Sequence[SpanCall]) -> list[SpanCall]:
    """Return the enclosed call that a span states again, or the several that it only adds up."""
    candidates = sorted(filter(lambda i: may_restate(outer, i), inners), key=lambda i: i.since_ns)
    if outer.kind == TOOL_CALL:
        return candidates if len(candidates) == 1 else []
    counted = [name for name in MAIN_COUNTS if outer.meta.get(name)]
    paid = [inner for inner in candidates if any(inner.meta.get(name) for name in counted)]
    if len(paid) > 1 and all(
        outer.meta[name] == sum(inner.meta.get(name, 0) for inner in paid) for name in counted
    ):
        return paid
    return [inner for inner in candidates if _is_same_model_call(outer, inner)][-1:]


def _is_same_model_call(outer: SpanCall, inner: SpanCall) -> bool:
    if "error" in inner.fields and "error" not in outer.fields:
        return False
    if agreed := _agreements(outer, inner, "response_id") or _agreements(
        outer, inner, *MAIN_COUNTS
    ):
        return all(agreed)
    one, other = outer.meta.get("model", ""), inner.meta.get("model", "")
    return one in other or other in one


def _agreements(one: SpanCall, other: SpanCall, *names: str) -> list[bool]:
    return [one.meta[n] == other.meta[n] for n in names if n in one.meta and n in other.meta]


def _joined(inner: SpanCall, outer: SpanCall) -> SpanCall:
    """The inner span is closer to the call, and the outer one supplies what it leaves out."""
    return inner._replace(
        meta={**outer.meta, **inner.meta},
        fields={**outer.fields, **inner.fields},
        since_ns=min(inner.since_ns, outer.since_ns),
        until_ns=max(inner.until_ns, outer.until_ns),
        outer_parent_id=outer.outer_parent_id,
        reporters=inner.reporters | outer.reporters,
        outer_ids=(*inner.outer_ids[-_REMEMBERED_SIBLINGS:], outer.span_id),
    )


def _as_repeat(call: SpanCall, others: Sequence[SpanCall]) -> SpanCall:
    return call._replace(
        same_as=others[-1].same_as or others[-1].span_id,
        on_record=frozenset(name for o in others for name in (*o.fields, *o.meta, *o.on_record)),
        reporters=call.reporters.union(*(other.reporters for other in others)),
    )
