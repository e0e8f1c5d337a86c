"""Signing and `verify_delivery` against the public vectors, and the manual's own receiver."""

import base64
import json
import re
import subprocess
import sys
import time

import httpx
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from bitexact.events import InvalidDelivery, verify_delivery
from bitexact_outbox.destination import Destination
from bitexact_outbox.formats.webhooks import public_key, signatures
from tests.outbox.receivers import SECRET
from tests.outbox.stage import open_stage
from tests.support.servers import accepts, free_port
from tests.support.vectors import ROOT, public_vectors
from tests.support.waiting import wait_until

BODY = b'{"type":"t","subject":"s"}'


def destination(secrets=(), seed=None, endpoint_id="siem"):
    key = seed and Ed25519PrivateKey.from_private_bytes(seed)
    return Destination(
        name="siem", format="", url=None, secrets=secrets, signing_key=key, endpoint_id=endpoint_id
    )


def headers(id_, timestamp, signature):
    return {"Webhook-Id": id_, "Webhook-Timestamp": str(timestamp), "Webhook-Signature": signature}


BOTH = destination([base64.b64decode(SECRET[6:])], b"k" * 32)


def signed_at(timestamp):
    return headers("evt_1", timestamp, signatures(BOTH, "evt_1", timestamp, BODY))


@pytest.mark.parametrize("file", ["v1.json", "v2a-generated.json"])
def test_the_public_vectors(file):
    for vector in json.loads((public_vectors("standard-webhooks") / file).read_text("utf-8")):
        id_, at, body = vector["id"], vector["timestamp"], vector["body"].encode()
        if secret := vector.get("secret_base64"):
            signer, key = destination([base64.b64decode(secret)]), f"whsec_{secret}"
        else:
            signer = destination((), bytes.fromhex(vector["seed_hex"]), vector["endpoint_id"])
            key = vector["public_key"]
            assert public_key(signer) == key
        assert vector["signature"] in signatures(signer, id_, at, body).split()
        given = headers(id_, at, vector["signature"])
        event = verify_delivery(body, given, key, endpoint_id=vector.get("endpoint_id"), now=at)
        assert event == json.loads(body or "null")


@pytest.mark.parametrize(
    ("key", "endpoint_id"), [(SECRET, None), (public_key(BOTH), None), (public_key(BOTH), "siem")]
)
def test_any_change_or_a_stale_time_is_refused(key, endpoint_id):
    def verify(body=BODY, now=1000, **changes):
        given = signed_at(1000) | {f"Webhook-{name}": value for name, value in changes.items()}
        return verify_delivery(body, given, key, endpoint_id=endpoint_id, now=now)

    assert verify(now=700) == verify(now=1300) == json.loads(BODY)
    for change in (
        *({"body": BODY + b" "}, {"now": 699}, {"now": 1301}, {"Id": "evt_2"}, {"Id": ""}),
        *({"Timestamp": "1001"}, {"Timestamp": "nan"}, {"Signature": "v1,é v1a, v2a,AA== x"}),
    ):
        with pytest.raises(InvalidDelivery):
            verify(**change)


def test_a_delivery_for_another_endpoint_is_refused_although_its_v1a_holds():
    with pytest.raises(InvalidDelivery):
        verify_delivery(BODY, signed_at(5), public_key(BOTH), endpoint_id="other", now=5)


@pytest.mark.parametrize("keys", ["", "whsec_", [], "whpk_AAAA"])
def test_an_empty_or_broken_key_checks_nothing(keys):
    with pytest.raises(ValueError, match="key"):
        verify_delivery(BODY, signed_at(5), keys, now=5)


def test_the_sdk_checks_a_secret_with_the_standard_library_alone():
    code = (
        "import bitexact, sys; assert 'bitexact.events' not in sys.modules;"
        f"print(bitexact.events.verify_delivery({BODY}, {signed_at(5)}, {SECRET!r}, now=5)['type'])"
    )
    command = [sys.executable, "-S", "-c", code]
    assert subprocess.check_output(command, cwd=ROOT / "sdks/python") == b"t\n"


async def test_the_receiver_in_the_manual(embedded, hook, tmp_path):
    manual = (ROOT / "docs/events.md").read_text("utf-8")
    code, port = re.search(r"# receiver.py\n(.*?)```", manual, re.S)[1], free_port()
    url = f"http://127.0.0.1:{port}/hook"
    async with open_stage(embedded) as stage:
        outbox = stage.outbox(siem=(hook, {"url": url}))
        command = [sys.executable, "-S", "-c", code, tmp_path / "siem.secret", str(port)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as receiver:
            try:
                wait_until(lambda: accepts(port), "the receiver")
                async with outbox.running():
                    await stage.queue("siem", 1)
                    await stage.reach("delivered", 1)
                now = signed_at(int(time.time()))
                tries = (BODY, now), (BODY, now), (b"{}", now), (BODY, signed_at(5)), (BODY, {})
                statuses = [httpx.post(url, content=b, headers=h).status_code for b, h in tries]
            finally:
                receiver.kill()
            assert receiver.stdout.read() == "ai.bitexact.events.test test\nt s\n"
    assert statuses == [204, 204, 401, 401, 401]
