"""What the SDK raises in strict mode and in a replay, and how it describes a bad argument."""

from __future__ import annotations

from typing import NamedTuple


class CaptureGap(RuntimeError):
    """Raised under `BITEXACT_FAILURE_MODE=strict` where evidence would be missing."""

    def __init__(self, cause: str, where: str) -> None:
        super().__init__(cause, where)
        self.cause = cause
        self.where = where

    def __str__(self) -> str:
        return f"capture gap: {self.cause} at {self.where}"


class ReplayError(RuntimeError):
    """Raised in a replay by a call that the record cannot answer. The call was not made."""


class BadArgument(NamedTuple):
    """An argument that cannot be recorded. `problem` never repeats its value."""

    name: str
    value: object
    problem: str
    kind: type[TypeError] | type[ValueError] = ValueError

    def as_error(self) -> Exception:
        return self.kind(f"{self.name} {self.problem}")
