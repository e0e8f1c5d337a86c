"""The filters that both the list of runs and the corpus report take."""

from contextlib import suppress
from datetime import date, datetime, time

from pydantic import BaseModel, ConfigDict, Field

from bitexact_protocol.messages.commands import RejectedError
from bitexact_runtime.clock import to_us

_DAY_US = 86_400_000_000
_WHEN = "An ISO 8601 date or time, in UTC unless it says otherwise"


class RunFilters(BaseModel):
    # A mistyped filter that was ignored would answer with every run.
    model_config = ConfigDict(extra="forbid")

    workflow: str | None = None
    version: str | None = None
    environment: str | None = None
    since: str | None = Field(None, description=_WHEN)
    until: str | None = Field(None, description=f"{_WHEN}. A date includes its day.")

    def period_us(self) -> tuple[int | None, int | None]:
        return _time_us("since", self.since, 0), _time_us("until", self.until, _DAY_US)


def _time_us(name: str, text: str | None, date_offset_us: int) -> int | None:
    if text is None:
        return None
    text = text.strip().upper()
    with suppress(ValueError):
        return to_us(datetime.combine(date.fromisoformat(text), time())) + date_offset_us
    try:
        return to_us(datetime.fromisoformat(text))
    except ValueError:
        raise RejectedError(
            "invalid", f"{name} must be a date or time such as 2026-03-31 or 2026-03-31T09:30:00Z"
        ) from None
