import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from bitexact_verifier import cli
from tests.support.packs import HOST, RECORDER, Draft, Run, key, whole_run

COMMAND = Path(sys.executable).with_name("bitexact-verify")
PIN = ["--expect-recorder-key", RECORDER.public.vkey]
STRANGER = key("stranger").public.vkey


@pytest.fixture
def packs(tmp_path):
    runs = {"whole": whole_run(), "open": Run().open(), "gaps": Run().open().add("gap")}
    for name, run in runs.items():
        (tmp_path / name).write_bytes(Draft(run).zip())
    (tmp_path / "empty").touch()
    return tmp_path


def run_command(packs, *arguments):
    return subprocess.run([COMMAND, *arguments], cwd=packs, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("arguments", "exit_code", "start"),
    [
        (["whole", *PIN, "--expect-host-key", HOST.public.vkey], 0, "verified"),
        (["whole", *PIN, "--expect-recorder-key", STRANGER], 0, "verified"),
        (["whole"], 0, "intact, signer not pinned"),
        (["whole", "--expect-recorder-key", STRANGER], 2, "does not verify: check 2"),
        (["whole", "--expect-host-key", STRANGER], 2, "does not verify: check 5"),
        (["open", *PIN], 0, "verified: 1 unsealed run"),
        (["open", "--require-sealed"], 2, "does not verify: check 7"),
        (["gaps", *PIN], 3, "verified"),
        (["gaps", "--allow-gaps"], 0, "intact"),
        (["empty"], 2, "does not verify: check 1"),
        (["--help"], 0, "usage"),
    ],
)
def test_a_verdict_is_printed_with_its_exit_code(packs, arguments, exit_code, start):
    done = run_command(packs, *arguments)
    assert (done.returncode, done.stderr) == (exit_code, "")
    assert done.stdout.startswith(start)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "PACK"),
        (["absent"], "No such file"),
        (["."], "directory"),
        (["whole", "--allow"], "unrecognized"),
        (["whole", "--expect-recorder-key", ""], "64 hex digits"),
        (["whole", "--expect-recorder-key", RECORDER.secret_text()], "private key"),
    ],
)
def test_wrong_usage_is_no_verdict(packs, arguments, cause):
    done = run_command(packs, *arguments)
    assert (done.returncode, done.stdout) == (64, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
    assert RECORDER.secret_text() not in done.stderr


def test_json_holds_the_exit_code(packs):
    done = run_command(packs, "gaps", "--json")
    assert json.loads(done.stdout)["exit_code"] == done.returncode == 3


def test_a_closed_pipe_does_not_change_the_exit_code(packs):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as closed:
        done = subprocess.run([COMMAND, packs / "gaps"], stdout=closed, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (3, b"")


def test_a_terminal_shows_progress(packs, monkeypatch):
    screen, terminal = pty.openpty()
    monkeypatch.setattr(cli, "_REDRAW_SECONDS", 0)
    with open(terminal, "w") as stderr, open(screen, "rb", buffering=0) as shown:
        monkeypatch.setattr(sys, "stderr", stderr)
        assert cli.main([str(packs / "whole")]) == 0
        assert shown.read(10) == b"\rchecking:"
