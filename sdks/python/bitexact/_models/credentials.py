"""Keeping a call's credentials out of its record, wherever they travelled. No I/O.

Headers are never recorded. They are read here only to find their secrets again in the bodies.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import quote, unquote, unquote_plus, urlsplit, urlunsplit

from bitexact._models import hosted_tools
from bitexact._secrets import REMOVED

_SECRET_NAME = re.compile(
    r"(?:^|[-_])(?:key|apikey|token|secret|password|sig|signature|credential|authorization|auth"
    r"|cookie)$|^code$|^x-amz-",
    re.IGNORECASE,
)
# Placeholders such as "none" or "test" are shorter, and would match ordinary words.
_SHORTEST_SECRET = 8
# Longer ones, such as "anything" or "not-needed", which servers that check no key are given.
_WORD = rb"(?:[A-Za-z][a-z]{0,14}|[A-Z]{2,15})"
_WORD_LIKE = re.compile(rb"%b(?:[-_. ]%b){0,4}|0?12345678(?:90?)?" % (_WORD, _WORD))
# How a request hands a provider the token for a hosted tool or a data source.
_SECRET_MEMBER = re.compile(
    rb'("(?:authorization(?:_token)?|(?:x-(?:goog-)?)?api[-_]?key|access_token|connection_string'
    rb'|api_key"\s{0,8},\s{0,8}"key)"\s{0,8}:\s{0,8}")'
    rb'[^"\\]*(?:\\.[^"\\]*)*',
    re.IGNORECASE,
)
# Looking for these first is several times faster than the pattern, and most bodies have none.
_SECRET_MEMBER_HINTS = (b'"authorization', b'key"', b'_token"', b'_string"')
# Each costs a pass over the bodies.
_MOST_TOOL_SECRETS = 256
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
    return longest_first(spelling for secret in found for spelling in _spellings(secret))


def longest_first(secrets: Iterable[bytes]) -> list[bytes]:
    """Return them in one order in every process, since a replay matches on what is left."""
    return sorted(set(secrets), key=lambda secret: (-len(secret), secret))


def secrets_of_tools(request: bytes) -> list[bytes]:
    """Return the credentials that a request hands over for hosted tools."""
    found: list[bytes] = []
    for setting in hosted_tools.settings_in(request, request.lower()):
        if setting.part != hosted_tools.URL:
            found += secrets_in("", [(setting.name, setting.value)])
        else:
            with suppress(ValueError):
                found += secrets_in(setting.value, [])
    return sorted(set(found))[:_MOST_TOOL_SECRETS]


def unmistakable(secrets: Iterable[bytes]) -> list[bytes]:
    """Leave out those that a prompt or an answer could hold by chance."""
    return [secret for secret in secrets if not _WORD_LIKE.fullmatch(secret)]


def scrub_body(body: bytes, secrets: Iterable[bytes]) -> bytes:
    """Replace the request's own credentials, which errors echo, and those of hosted tools."""
    lowercase = body.lower()
    body = _without_tool_credentials(body, lowercase)
    for secret in secrets:
        body = body.replace(secret, REMOVED.encode())
    if not any(hint in lowercase for hint in _SECRET_MEMBER_HINTS):
        return body
    return _SECRET_MEMBER.sub(rb"\1" + REMOVED.encode(), body)


def scrub_text(text: str, secrets: Iterable[bytes]) -> str:
    return scrub_body(text.encode(errors="replace"), secrets).decode(errors="replace")


def _without_tool_credentials(body: bytes, lowercase: bytes) -> bytes:
    kept, done = [], 0
    for setting in hosted_tools.settings_in(body, lowercase):
        left = _tool_url(setting.value) if setting.part == hosted_tools.URL else REMOVED
        if left != setting.value:
            quoted = json.dumps(left).encode()
            kept += [body[done : setting.start], quoted[1:-1] if setting.is_string else quoted]
            done = setting.end
    return b"".join([*kept, body[done:]]) if kept else body


def _tool_url(url: str) -> str:
    try:
        return scrub_url(url)
    except ValueError:
        return REMOVED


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
