"""The two files that users bring: the destinations, and a SIEM's export of checkpoints."""

import csv
import io
import json
from hashlib import sha256

import msgspec
import pytest

from bitexact_cli.checkpoint_file import read_checkpoints
from bitexact_cli.errors import CommandError
from bitexact_outbox.catalogue import event_of_checkpoint
from bitexact_outbox.config import load_destinations
from bitexact_protocol.keys import PrivateKey
from bitexact_protocol.log import Checkpoint
from bitexact_protocol.note import sign_note
from bitexact_runtime.errors import SetupError
from tests.outbox.receivers import SECRET, DatadogReceiver, SplunkReceiver
from tests.outbox.stage import stage_of
from tests.support.events import Source

KEY = PrivateKey("example.org/log", bytes(32))
NOTES = [
    sign_note(Checkpoint(KEY.public.name, size, sha256(bytes(size)).digest()).text, KEY).decode()
    for size in (0, 7, 300)
]
EVENTS = [msgspec.to_builtins(event_of_checkpoint(note.encode(), 0)) for note in NOTES]
GOOD = {
    "name": "siem",
    "format": "standard-webhooks",
    "url": "https://127.0.0.1/private",
    "secret_files": ["secret"],
}


def load(folder, encoding="utf-8", **changes):
    (folder / "secret").write_text(f"{SECRET}\r\n", encoding=encoding)
    (folder / "short").write_text("whsec_private")
    lines = [f"{k} = {json.dumps(v)}" for k, v in (GOOD | changes).items() if v is not None]
    (folder / "events.toml").write_text("\r\n".join(["[[destination]]", *lines]), encoding=encoding)
    return load_destinations(folder / "events.toml")


def test_a_file_as_windows_saves_it_is_read_and_shows_no_secret(tmp_path):
    (found,) = load(tmp_path, "utf-8-sig", secret_files="secret", types="Alert.*")
    assert found.secrets == (b"secret-secret-secret-secret-01",)
    assert found.types == ("ai.bitexact.alert.*",)
    assert "secret-" not in repr(found)
    assert "private" not in repr(found)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": None}, "destination 1: name is missing"),
        ({"format": "slack"}, "destination siem: format: it must be one of"),
        ({"url": "http://siem.invalid/private"}, "siem: url: plain http is for loopback"),
        ({"url": "http://127.0.0.1.invalid/private"}, "siem: url: plain http is for loopback"),
        ({"url": "https://me:private@127.0.0.1/"}, "siem: url: it holds a user or a password"),
        ({"url": "127.0.0.1/private"}, "siem: url: it must be a whole URL"),
        ({"secret_files": None}, "siem: secret_files is missing"),
        ({"secret_files": ["./absent"]}, "siem: secret_files: ./absent: cannot read it"),
        ({"secret_files": ["whsec_private"]}, "siem: secret_files: the file named"),
        ({"secret_files": ["short"]}, "siem: secret_files: short must hold whsec_"),
        ({"signing_key_file": "secret"}, "siem: signing_key_file: secret must hold whsk_"),
        ({"secret": "private"}, "siem: secret: put a secret in a file"),
        ({"type": ["alert.*"]}, "siem: type is not a key here; did you mean types"),
        ({"types": ["alerts.*"]}, "siem: types: 'alerts.*' matches no event"),
        ({"types": []}, "siem: types: the list is empty"),
        ({"allow_http": "false"}, "siem: allow_http: it must be true or false"),
        ({"acknowledgment": True}, "siem: acknowledgment is not a key here"),
    ],
)
def test_a_slip_is_named_by_destination_and_key(tmp_path, changes, message):
    with pytest.raises(SetupError) as raised:
        load(tmp_path, **changes)
    assert message in str(raised.value)
    assert "private" not in str(raised.value).replace(str(tmp_path), "")


def test_plain_http_may_be_allowed(tmp_path):
    (found,) = load(tmp_path, url="http://siem.invalid:8088", format="splunk-hec", allow_http=True)
    assert str(found.url) == "http://siem.invalid:8088/services/collector/event"


def as_csv(cells, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([["_time", "cell"], *(["1", cell] for cell in cells)])
    return text.getvalue()


def lines(items):
    return "".join(json.dumps(item) + "\n" for item in items)


EXPORTS = {
    "json lines": lines([{"type": "ai.bitexact.run.sealed"}, *EVENTS[::-1], *EVENTS]),
    "array": json.dumps(EVENTS, indent=2, ensure_ascii=False),
    "escaped solidus and plus": json.dumps(EVENTS).replace("/", "\\/").replace("+", "\\u002B"),
    "splunk json": lines({"preview": False, "result": {"_raw": json.dumps(e)}} for e in EVENTS),
    "splunk csv": as_csv(map(json.dumps, EVENTS)),
    "datadog api": json.dumps({"data": [{"attributes": {"bitexact": e}} for e in EVENTS]}),
    "a column of notes": as_csv(NOTES, delimiter=";"),
    "notes on one line each": as_csv(" ".join(note.split()) for note in NOTES),
    "bare notes": "".join(NOTES).replace("\n", "\r\n"),
}


@pytest.mark.parametrize("shape", EXPORTS)
def test_every_shape_of_export_gives_the_same_notes(tmp_path, shape):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
        (tmp_path / "export").write_bytes(EXPORTS[shape].encode(encoding))
        assert read_checkpoints(str(tmp_path / "export")) == NOTES, encoding


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no checkpoint"),
        (lines([{"type": "ai.bitexact.log.checkpoint", "size": 7}]), "holds no checkpoint"),
        (lines(EVENTS)[:-30], "line 3: a checkpoint is cut short"),
        (lines([NOTES[0], NOTES[1].replace("=\n\n", "\n\n")]), "line 2: a checkpoint is cut short"),
    ],
)
def test_no_checkpoint_or_a_torn_one_gives_no_verdict(tmp_path, text, message):
    (tmp_path / "export").write_text(text)
    with pytest.raises(CommandError, match=message):
        read_checkpoints(str(tmp_path / "export"))


@pytest.mark.parametrize("shape", ["json lines", "splunk json", "splunk csv"])
def test_an_export_that_is_cut_anywhere_in_its_last_checkpoint_gives_no_verdict(tmp_path, shape):
    text = EXPORTS[shape]
    start = text.index("subject", text.rindex("ai.bitexact.log.checkpoint")) + len("subject")
    for end in range(start, text.rindex("=") + 1):
        (tmp_path / "export").write_text(text[:end])
        with pytest.raises(CommandError, match="cut short"):
            read_checkpoints(str(tmp_path / "export"))


async def test_what_splunk_and_datadog_keep_is_checked_against_the_log(rig, tmp_path):
    await rig.send([event for _ in range(150) for event in Source().whole(0)])
    stage, asks = stage_of(rig), {"types": ["ai.bitexact.log.checkpoint"]}
    with SplunkReceiver() as hec, DatadogReceiver() as intake:
        async with stage.outbox(hec=(hec, asks), dd=(intake, asks)).running():
            await stage.reach("delivered", 2)
    await rig.send([event for _ in range(150) for event in Source().whole(0)])

    for export in (lines(hec.indexed), as_csv(log["message"] for log in intake.logs)):
        (tmp_path / "export").write_text(export)
        (note,) = read_checkpoints(str(tmp_path / "export"))
        assert note == hec.events[0]["data"]["checkpoint"]

    def signed(size):
        return sign_note(Checkpoint(rig.key.public.name, size, bytes(32)).text, rig.key).decode()

    newest = (await rig.api.get("/api/log/checkpoint")).text
    given = [note, newest, signed(3), signed(10**6), NOTES[1], note.replace("\n", "\n1", 1)]
    faults = (await rig.post("log/checkpoints", checkpoints=given))["faults"]
    causes = "rewritten", "rolled back", "another key", "does not hold"
    assert all(cause in fault for cause, fault in zip(causes, faults, strict=True))
