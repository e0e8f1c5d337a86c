"""Keeping a call's credentials out of its record, wherever they travelled. No I/O.

Headers are never recorded. They are read here only to find their secrets again in the bodies.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from urllib.parse import unquote_plus, urlsplit, urlunsplit

from bitexact._secrets import REMOVED

_SECRET_NAME = re.compile(
    r"(?:^|[-_])(?:key|apikey|token|secret|password|sig|signature|credential|authorization|auth"
    r"|cookie)$|^code$|^x-amz-",
    re.IGNORECASE,
)
# Placeholders such as "none" or "test" are shorter, and would match ordinary words.
_SHORTEST_SECRET = 8
# How a request hands a provider the token for a hosted tool or a data source.
_SECRET_MEMBER = re.compile(
    rb'("(?:authorization|authorization_token|x-api-key|api-key)"\s{0,8}:\s{0,8}")'
    rb'[^"\\]*(?:\\.[^"\\]*)*',
    re.IGNORECASE,
)


def scrub_url(url: str) -> str:
    """Return a URL without its user, password, fragment or the values of secret parameters."""
    parts = urlsplit(url)
    query = "&".join(
        f"{name}={REMOVED}" if value and _is_secret(name) else name + equals + value
        for name, equals, value in _parameters(parts.query)
    )
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, query, ""))


def secrets_in(url: str, headers: Iterable[tuple[str, str]]) -> list[bytes]:
    """Return the credentials that a request carries, longest first."""
    parts = urlsplit(url)
    found = [parts.password or ""]
    for name, _, value in _parameters(parts.query):
        if _is_secret(name):
            found += [value, unquote_plus(value)]
    for name, value in headers:
        is_amazon_metadata = name.lower().startswith("x-amz-") and "token" not in name.lower()
        if _is_secret(name) and not is_amazon_metadata and "idempotency" not in name.lower():
            found.append(re.sub(r"(?i)^(bearer|basic)\s+", "", value.strip()))
    secrets = {secret.encode(errors="replace") for secret in found}
    return sorted((s for s in secrets if len(s) >= _SHORTEST_SECRET), key=len, reverse=True)


def scrub_body(body: bytes, secrets: Iterable[bytes]) -> bytes:
    """Replace the request's own credentials, which errors echo, and those of hosted tools."""
    for secret in secrets:
        body = body.replace(secret, REMOVED.encode())
    return _SECRET_MEMBER.sub(rb"\1" + REMOVED.encode(), body)


def _parameters(query: str) -> list[tuple[str, str, str]]:
    return [parameter.partition("=") for parameter in query.split("&")]


def _is_secret(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", unquote_plus(name))
    return _SECRET_NAME.search(words) is not None
