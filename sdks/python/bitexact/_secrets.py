"""The credentials that this process's model calls carried, to keep them out of recorded errors."""

from __future__ import annotations

from collections.abc import Iterable

REMOVED = "REDACTED"

_MAX_REMEMBERED = 1024
_MAX_CHARS = 8 * 1024

# From the least recently used. Each step on it is atomic, so it needs no lock.
_recent: dict[str, object] = {}


def remember(secrets: Iterable[bytes]) -> None:
    for secret in secrets:
        text = secret.decode()[:_MAX_CHARS]
        _recent[text] = _recent.pop(text, None)
    if len(_recent) > _MAX_REMEMBERED:
        for oldest in list(_recent)[:-_MAX_REMEMBERED]:
            _recent.pop(oldest, None)


def scrub(text: str) -> str:
    for secret in sorted(_recent, key=len, reverse=True):
        text = text.replace(secret, REMOVED)
    return text
