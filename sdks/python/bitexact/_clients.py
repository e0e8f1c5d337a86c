"""`wrap_openai` and `wrap_anthropic`."""

from __future__ import annotations

from typing import Any, TypeVar, cast

from bitexact._context import ACTIVE
from bitexact._errors import BadArgument
from bitexact._events import VIA_PROXY
from bitexact._guard import reject

C = TypeVar("C")


def wrap_openai(client: C) -> C:
    """Return a copy of an OpenAI or Azure OpenAI client, sync or async, whose calls are recorded.

    The copy keeps the client's upstream, settings and connection pool, and the client itself is
    left as it was. A call is recorded in the run that is active where it is made. One that carries
    no run is recorded in the run that was active here, as long as no other run is open.
    """
    return _wrap(client, "wrap_openai")


def wrap_anthropic(client: C) -> C:
    """Return a copy of an Anthropic client whose calls are recorded, as `wrap_openai` does."""
    return _wrap(client, "wrap_anthropic")


def _wrap(client: C, where: str) -> C:
    from bitexact._models.tap import tapped

    scope = ACTIVE.get()
    recording = scope[0] if scope else None
    original: Any = client
    try:
        if not _bypasses_its_http_client(client):
            return cast(C, original.copy(http_client=tapped(original._client, recording)))
        problem = "uses X.509 workload identity, whose calls cannot be observed"
    except Exception:
        problem = "must be a client of the openai or anthropic package"
    reject(BadArgument("client", type(client), problem, TypeError), recording, where, VIA_PROXY)
    return client


def _bypasses_its_http_client(client: object) -> bool:
    return "X509" in type(getattr(client, "_workload_identity_auth", None)).__name__
