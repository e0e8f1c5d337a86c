"""For the receiver of BitExact's webhooks: check that a request is ours, and recent.

    event = bitexact.events.verify_delivery(body, headers, "whsec_...")

Delivery is at least once, so drop an event whose `id` you have handled already.
"""

from __future__ import annotations

import base64
import hashlib
import hmac
import json
import re
import time
from collections.abc import Iterable
from typing import Any, Protocol

__all__ = ["InvalidDelivery", "verify_delivery"]

_TIMESTAMP = re.compile(r"[0-9]{1,15}")
# A stranger must not be able to ask for any number of signature checks.
_MAX_SIGNATURES = 32


class InvalidDelivery(Exception):
    """The request is not a recent delivery signed under one of the keys. Answer it with 401."""


class _Headers(Protocol):
    def items(self) -> Iterable[tuple[str, Any]]: ...


def verify_delivery(
    body: bytes | str,
    headers: _Headers,
    keys: str | Iterable[str],
    *,
    endpoint_id: str | None = None,
    tolerance_s: float = 300,
    now: float | None = None,
) -> Any:
    """Return the event, given the request's body exactly as it came.

    `keys` is one or more of: a secret (`whsec_...`), which checks `v1`; a public key (`whpk_...`),
    which checks `v2a` if `endpoint_id` is given and `v1a` if not. Public keys need the package
    `cryptography`.

    Raises InvalidDelivery for a bad request, and ValueError for a bad key.
    """
    if not isinstance(body, (bytes, bytearray, str)):
        raise TypeError("body must be the request's raw bytes, not what was parsed from them")
    parsed_keys = [_read_key(key) for key in ([keys] if isinstance(keys, (str, bytes)) else keys)]
    if not parsed_keys:
        raise ValueError("there is no key to check the delivery with")

    given = {name.lower(): str(value).strip() for name, value in headers.items()}
    for name in ("webhook-id", "webhook-timestamp", "webhook-signature"):
        if not given.get(name):
            raise InvalidDelivery(f"the header {name} is missing")
    timestamp = given["webhook-timestamp"]
    if not _TIMESTAMP.fullmatch(timestamp):
        raise InvalidDelivery("the timestamp is not a whole number of seconds")
    if abs((time.time() if now is None else now) - int(timestamp)) > tolerance_s:
        raise InvalidDelivery(f"the timestamp is more than {tolerance_s:g} s from this clock")

    raw = body.encode(errors="replace") if isinstance(body, str) else bytes(body)
    signed = f"{given['webhook-id']}.{timestamp}.".encode(errors="replace") + raw
    offered = [item.partition(",") for item in given["webhook-signature"].split()[:_MAX_SIGNATURES]]
    for is_public, key in parsed_keys:
        wanted = "v1" if not is_public else "v1a" if endpoint_id is None else "v2a"
        for scheme, _, signature in offered:
            if scheme == wanted and _holds(scheme, key, _decoded(signature), signed, endpoint_id):
                return _parsed(raw)
    raise InvalidDelivery("no signature matches")


def _read_key(key: str | bytes) -> tuple[bool, bytes]:
    text = "".join((key.decode() if isinstance(key, bytes) else key).split())
    is_public = text.startswith("whpk_")
    material = _decoded(text.removeprefix("whpk_" if is_public else "whsec_"))
    if not material or (is_public and len(material) != 32):
        raise ValueError("a key is whsec_ and base64, or whpk_ and the base64 of 32 bytes")
    return is_public, material


def _holds(
    scheme: str, key: bytes, signature: bytes, signed: bytes, endpoint_id: str | None
) -> bool:
    if scheme == "v1":
        return hmac.compare_digest(hmac.digest(key, signed, "sha256"), signature)
    try:
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    except ImportError as error:
        raise ImportError("checking a whpk_ key needs `pip install cryptography`") from error
    if scheme == "v2a":
        signed = hashlib.sha256(f"{endpoint_id}.".encode() + signed).digest()
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, signed)
    except InvalidSignature:
        return False
    return True


def _decoded(text: str) -> bytes:
    text = text.rstrip("=")
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        return b""


def _parsed(body: bytes) -> Any:
    try:
        return json.loads(body) if body else None
    except ValueError:
        raise InvalidDelivery("the body is signed, but it is not JSON") from None
