"""Large packs verify, and hostile ones are refused, in the real command under a cap on memory."""

import json
import resource
import subprocess
import zipfile
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.verifier import peak_rss_mb_on
from bitexact_protocol.limits import MAX_VALUE_BYTES, MIB
from bitexact_verifier import limits
from bitexact_verifier.lines import read_lines
from tests.support.packs import (
    Draft,
    Run,
    json_lines,
    manifest_of,
    signed_bag,
    whole_run,
    write_large_pack,
    zipped,
)
from tests.verifier.checking import RUN, verify
from tests.verifier.test_8_forks import PARENT, child
from tests.verifier.test_command import COMMAND

MEMORY_CAP_BYTES = 320 * MIB
CPU_CAP_SECONDS = 30

DRAFT = Draft(whole_run())
RUN_FILE = "data/" + DRAFT.claims[RUN]["file"]


def capped_verdict(pack):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_CAP_SECONDS, CPU_CAP_SECONDS))

    done = subprocess.run([COMMAND, pack, "--json"], capture_output=True, preexec_fn=cap)
    assert done.stderr == b""
    verdict = json.loads(done.stdout)
    assert verdict["exit_code"] == done.returncode
    return verdict


def assert_refused(pack, cause):
    verdict = capped_verdict(pack)
    assert verdict["exit_code"] == 2
    assert cause in verdict["summary"]


def write_bomb(pack, path, mebibytes, filler, signed):
    """A pack in which the file at `path` is one byte, many times over."""
    payload, digest = DRAFT.payload(), sha256()
    payload.pop(path, None)
    with zipfile.ZipFile(pack, "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open(path, "w") as member:
            for _ in range(mebibytes):
                member.write(filler * MIB)
                digest.update(filler * MIB)
        manifest = manifest_of(payload) + f"{digest.hexdigest()}  {path}\n".encode()
        files = signed_bag(payload, manifest=manifest) if signed else DRAFT.files()
        for name in files.keys() - {path}:
            archive.writestr(name, files[name])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "mebibytes", "filler", "signed", "cause"),
    [
        (RUN_FILE, 1500, b"a", True, "the pack expands too far"),
        (RUN_FILE, 400, b"a", True, "line of more than 41 MiB"),
        (RUN_FILE, 200, b"\\", True, "line of more than 41 MiB"),
        (RUN_FILE, 200, b" ", False, "line of more than 41 MiB"),
        (RUN_FILE, 200, b"\n", True, "malformed"),
        ("data/workpaper.html", 100, b"\0", True, "expands too far"),
        ("data/pack.json", 100, b" ", True, "expands too far"),
        ("data/batches.jsonl", 100, b"\n", True, "expands too far"),
        ("data/checkpoint", 100, b"a", True, "expands too far"),
        ("manifest-sha256.txt", 100, b"\n", False, "expands too far"),
        ("signature.note", 30, b"a", False, "larger than"),
        ("bagit.txt", 30, b"a", False, "does not declare"),
        ("unlisted.txt", 100, b"\0", False, "expands too far"),
    ],
)
def test_a_pack_that_expands_without_bound(tmp_path, path, mebibytes, filler, signed, cause):
    write_bomb(tmp_path / "bomb.zip", path, mebibytes, filler, signed)
    assert_refused(tmp_path / "bomb.zip", cause)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "item", "end", "cause"),
    [
        ('"openings":{', '"%x":{"salt":"","value":""},', '"":{}}', "100000 strings"),
        ('"batch":{"note":0,"index":0,"proof":[', '"%x",', '""]}', "100000 strings"),
        ('"later":"', "\\u%04x", '"', "more than 128 MiB"),
    ],
)
def test_a_line_of_countless_small_parts(tmp_path, start, item, end, cause):
    parts = "".join(item % number for number in range(65_536))
    parts *= 130 * MIB // len(parts)
    line = f'{{"step":0,"ts":0,"hash":"","header":"",{start}{parts}{end}}}\n'
    files = signed_bag(DRAFT.payload() | {RUN_FILE: line.encode()})
    (tmp_path / "pack.zip").write_bytes(zipped(files, level=1))
    assert_refused(tmp_path / "pack.zip", cause)


@pytest.mark.slow
def test_a_zip_of_countless_files(tmp_path):
    empty = {f"{number}": b"" for number in range(limits.MAX_FILES + 1)}
    (tmp_path / "pack.zip").write_bytes(zipped(empty, zipfile.ZIP_STORED))
    assert_refused(tmp_path / "pack.zip", "more than 250000 files")


@pytest.mark.parametrize(
    ("data", "cause"),
    [(DRAFT.zip()[:-200], "cut short"), (zipped(DRAFT.files() | {"../x": b""}), "unsafe")],
    ids=["cut short", "unsafe"],
)
def test_a_broken_pack(tmp_path, data, cause):
    (tmp_path / "pack.zip").write_bytes(data)
    assert_refused(tmp_path / "pack.zip", cause)


@pytest.mark.parametrize(
    ("limit", "check"),
    [
        ("limits.MAX_DIRECTORY_BYTES", 1),
        ("batches.MAX_BATCH_NOTES", 5),
        ("fields.MAX_UNOPENED_NAMES", 6),
        ("forks.MAX_FORK_LINKS", 8),
    ],
)
def test_a_pack_past_a_lowered_limit(monkeypatch, limit, check):
    run = child()
    run.entries[0].openings.clear()
    run.exported = {"withheld": ["*"]}
    assert verify(Draft(run, PARENT)).exit_code == 0

    monkeypatch.setattr(f"bitexact_verifier.{limit}", 0)
    failure = verify(Draft(run, PARENT)).failures[0]

    assert failure.check == check
    assert " than 0 " in failure.cause


def test_a_listing_of_countless_hosts():
    draft = Draft(whole_run())
    draft.listing["hosts"] += [""] * limits.MAX_HOST_KEYS
    assert "more than 100000 hosts" in verify(draft).summary


@given(st.lists(st.text('ab\\"', max_size=9)), st.integers(1, 40), st.booleans())
def test_lines_may_break_across_chunks_anywhere(values, size, last_newline):
    data = json_lines(values) if last_newline else json_lines(values)[:-1]
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    assert [*read_lines(chunks, json.loads, "a file")] == values


@pytest.mark.slow
@pytest.mark.parametrize("unit", [b"a", b'\\"', "\xe9".encode(), b",{"])
def test_the_largest_values_verify_however_well_they_compress(tmp_path, unit):
    value = b'"' + unit * ((MAX_VALUE_BYTES - 2) // len(unit)) + b'"'
    run = Run().open()
    for _ in range(2):
        run.add("tool_call", fields={"args": value, "result": value})
    (tmp_path / "pack.zip").write_bytes(zipped(Draft(run.end().seal()).files(), level=9))

    verdict = capped_verdict(tmp_path / "pack.zip")

    assert (verdict["exit_code"], verdict["counts"]["fields"]["opened"]) == (0, 5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "shape",
    [{"runs": 1, "calls": 100_000, "source_per_call": True}, {"runs": 5_000, "calls": 20}],
)
def test_a_tenth_of_a_million_entries_takes_little_memory(tmp_path, shape):
    write_large_pack(tmp_path / "pack.zip", **shape)
    # The pack holds 200 MB, and the command takes about 33 before it has read anything.
    assert peak_rss_mb_on(tmp_path / "pack.zip") < 70
