"""Keeping a call's credentials out of its record, wherever they travelled. No I/O.

Headers are never recorded. They are read here only to find their secrets again in the bodies.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from urllib.parse import quote, unquote, unquote_plus, urlsplit, urlunsplit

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
    rb'("(?:authorization(?:_token)?|(?:x-(?:goog-)?)?api[-_]?key|access_token|connection_string'
    rb'|api_key"\s{0,8},\s{0,8}"key)"\s{0,8}:\s{0,8}")'
    rb'[^"\\]*(?:\\.[^"\\]*)*',
    re.IGNORECASE,
)
# Looking for these first is several times faster than the pattern, and most bodies have none.
_SECRET_MEMBER_HINTS = (b'"authorization', b'key"', b'_token"', b'_string"')
# The parts of a signature or of a list of cookies, which an error may echo one by one.
_SIGNATURE_PARTS = re.compile(r"(?:Credential|Signature)=([^/, ]+)")
_COOKIE_VALUES = re.compile(r"=([^; ]{16,})")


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
    login = parts.password or parts.username or ""  # A token may stand alone, as the user.
    found = [login, unquote(login)]
    for name, _, value in _parameters(parts.query):
        if _is_secret(name):
            found += [value, unquote_plus(value)]
    for name, value in headers:
        is_amazon_metadata = name.lower().startswith("x-amz-") and "token" not in name.lower()
        if _is_secret(name) and not is_amazon_metadata and "idempotency" not in name.lower():
            found.append(re.sub(r"(?i)^(bearer|basic)\s+", "", value.strip()))
            found += (_COOKIE_VALUES if name == "cookie" else _SIGNATURE_PARTS).findall(value)
    secrets = {spelling for secret in found for spelling in _spellings(secret)}
    return sorted(secrets, key=len, reverse=True)


def scrub_body(body: bytes, secrets: Iterable[bytes]) -> bytes:
    """Replace the request's own credentials, which errors echo, and those of hosted tools."""
    for secret in secrets:
        body = body.replace(secret, REMOVED.encode())
    lowercase = body.lower()
    if not any(hint in lowercase for hint in _SECRET_MEMBER_HINTS):
        return body
    return _SECRET_MEMBER.sub(rb"\1" + REMOVED.encode(), body)


def scrub_text(text: str, secrets: Iterable[bytes]) -> str:
    return scrub_body(text.encode(errors="replace"), secrets).decode(errors="replace")


def _spellings(secret: str) -> list[bytes]:
    """Return a secret as it is, and as a URL or some writers of JSON would echo it."""
    plain = secret.encode(errors="replace")
    if len(plain) < _SHORTEST_SECRET:
        return []
    return [
        plain,
        quote(plain, safe="").encode(),
        plain.replace(b"/", b"\\/"),
        plain.replace(b"=", b"\\u003d"),
        plain.replace(b"+", b"\\u002B"),
    ]


def _parameters(query: str) -> list[tuple[str, str, str]]:
    return [parameter.partition("=") for parameter in query.split("&")]


def _is_secret(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", unquote_plus(name))
    return _SECRET_NAME.search(words) is not None
