"""`record_check`: each call of a safety or policy check as an observed `policy_check`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, overload

from bitexact import _events as events
from bitexact._context import Scope
from bitexact._describe import message_of
from bitexact._guard import find_scope
from bitexact._values import Encoded, encode
from bitexact._watched_call import NO_RESULT, WatchedCall, decorate
from bitexact._watcher import Begin, Function

F = TypeVar("F", bound=Callable[..., Any])

_STATED_OUTCOMES = ("pass", "fail", "warn", "held")
_LEAST_TO_MOST_GRAVE = ("pass", "warn", "unknown", "held", "fail")


@overload
def record_check(check: F, /, *, name: str | None = None, version: str | None = None) -> F: ...
@overload
def record_check(
    check: str | None = None, /, *, name: str | None = None, version: str | None = None
) -> Callable[[F], F]: ...
def record_check(
    check: Any = None, /, *, name: str | None = None, version: str | None = None
) -> Any:
    """Record the outcome of each call of a check, under the name given or the function's own.

    The function returns True or False; "pass", "fail", "warn" or "held"; or a dict with one of
    those as `outcome`, whose other members are recorded as detail. Anything else is `unknown`,
    and an exception is `error`. The caller gets the result or the exception unchanged.
    """

    def begin_for(_: Function, check_name: str) -> Begin:
        where = f"record_check:{check_name}"
        meta = {
            "check": events.label(check_name),
            "version": None if version is None else events.label(str(version)),
        }

        def begin(_args: object, _kwargs: object) -> _CheckCall | None:
            scope = find_scope(where)
            return None if scope is None else _CheckCall(scope, where, meta)

        return begin

    return decorate(check, name, begin_for)


class _Verdict(NamedTuple):
    outcome: str
    detail: Encoded | None = None


def _verdict_of(result: object) -> _Verdict:
    detail = dict(result) if isinstance(result, dict) else {}
    stated = detail.pop("outcome", None) if isinstance(result, dict) else result
    if isinstance(stated, bool):
        stated = "pass" if stated else "fail"
    if isinstance(stated, str) and stated in _STATED_OUTCOMES:
        return _Verdict(stated, encode(detail) if detail else None)
    return _Verdict("unknown", encode({"returned": type(result).__name__}))


class _CheckCall(WatchedCall):
    """A generator's outcome is what it returns or, failing that, the gravest that it yielded."""

    __slots__ = ("_gravest", "_meta")

    def __init__(self, scope: Scope, where: str, meta: dict[str, str | None]) -> None:
        super().__init__(scope, where)
        self._meta = meta
        self._gravest: _Verdict | None = None

    def _note(self, item: object) -> None:
        verdicts = [self._gravest, _verdict_of(item)] if self._gravest else [_verdict_of(item)]
        self._gravest = max(verdicts, key=lambda v: _LEAST_TO_MOST_GRAVE.index(v.outcome))

    def _record(self, result: object, error: BaseException | None) -> None:
        outcome, detail = self._verdict(result, error)
        meta = {**self._meta, "outcome": outcome}
        head = events.head("policy_check", events.OBSERVED, meta, within=self._within)
        self._recording.record(head, {} if detail is None else {"detail": detail}, self._where)

    def _verdict(self, result: object, error: BaseException | None) -> _Verdict:
        if error is not None:
            detail = {"exception": type(error).__name__, "message": message_of(error)}
            return _Verdict("error", encode(detail))
        if result is NO_RESULT:  # What it would have said next is not known, so it has not passed.
            if self._gravest and self._gravest.outcome in ("held", "fail"):
                return self._gravest
            return _Verdict("unknown", encode({"unfinished": True}))
        return self._gravest if result is None and self._gravest else _verdict_of(result)
