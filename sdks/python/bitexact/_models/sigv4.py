"""AWS Signature Version 4, as far as forwarding a request to Bedrock needs it. No I/O.

A signature covers the host and the path, so one that was made for a proxy's address is refused by
the upstream.
"""

from __future__ import annotations

import hashlib
import hmac
import re
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes, urlsplit

Headers = list[tuple[str, str]]

_ALGORITHM = "AWS4-HMAC-SHA256"
_AUTHORIZATION = re.compile(
    _ALGORITHM + r" +Credential=([^/, ]+)/(\d{8}/[a-z0-9-]+/bedrock/aws4_request)"
    r", *SignedHeaders=([^, ]+), *Signature=[0-9a-f]{64}"
)
_TOKEN = "x-amz-security-token"


class Keys(NamedTuple):
    access_key: str
    secret_key: str
    token: str | None = None

    def __repr__(self) -> str:
        return "<AWS credentials>"


class Signature(NamedTuple):
    """What a request says of its own signing."""

    access_key: str
    scope: str
    signed_headers: list[str]
    time: str


def signature_of(headers: Headers) -> Signature | None:
    """Read a signature for Bedrock, from headers with lowercase names."""
    named = dict(headers)
    found = _AUTHORIZATION.fullmatch(named.get("authorization", "").strip())
    if found is None or "x-amz-date" not in named:
        return None
    return Signature(found[1], found[2], found[3].split(";"), named["x-amz-date"])


def host_of(url: str) -> str:
    """Return the `Host` header of a request to this URL."""
    parts = urlsplit(url)
    default_port = ":443" if parts.scheme == "https" else ":80"
    return parts.netloc.rpartition("@")[2].lower().removesuffix(default_port)


def signed_again(
    method: str, url: str, headers: Headers, body: bytes, old: Signature, keys: Keys
) -> Headers:
    """Return the headers, which lack `host` and `content-length`, with a signature for `url`.

    It keeps the time, the scope and the choice of headers. So with the same keys, a signature that
    was made for `url` in the first place comes out as it went in.
    """
    sent = [(name, value) for name, value in headers if name not in ("authorization", _TOKEN)]
    if keys.token:
        sent.append((_TOKEN, keys.token))
    covered = {"host": [host_of(url)]}
    if "content-length" in old.signed_headers:
        covered["content-length"] = [str(len(body))]
    for name, value in sent:
        if name in old.signed_headers or name == _TOKEN:
            covered.setdefault(name, []).append(" ".join(value.split()))
    names = sorted(covered)
    parts = urlsplit(url)
    request = [
        method,
        quote(re.sub("/+", "/", parts.path), safe="/"),  # What is encoded is encoded once more.
        _canonical_query(parts.query),
        *(f"{name}:{','.join(covered[name])}" for name in names),
        "",
        ";".join(names),
        hashlib.sha256(body).hexdigest(),
    ]
    digest = hashlib.sha256("\n".join(request).encode("latin-1")).hexdigest()
    key = f"AWS4{keys.secret_key}".encode()
    for step in (*old.scope.split("/"), "\n".join((_ALGORITHM, old.time, old.scope, digest))):
        key = hmac.digest(key, step.encode(), "sha256")
    authorization = (
        f"{_ALGORITHM} Credential={keys.access_key}/{old.scope}, "
        f"SignedHeaders={';'.join(names)}, Signature={key.hex()}"
    )
    return [*sent, ("authorization", authorization)]


def _canonical_query(query: str) -> str:
    pairs = [parameter.partition("=")[::2] for parameter in query.split("&") if parameter]
    encoded = [[quote(unquote_to_bytes(part), safe="") for part in pair] for pair in pairs]
    return "&".join("=".join(pair) for pair in sorted(encoded))
