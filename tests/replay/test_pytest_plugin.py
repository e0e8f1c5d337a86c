"""The plugin, in a user's project and a pytest of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

AGENT = """
import os, pathlib, bitexact, httpx, pytest

@bitexact.record_tool
def credit_score(applicant: str) -> int:
    pathlib.Path("ran").touch()
    return 712

def ask(run):
    question = {"role": "user", "content": os.environ.get("PROMPT", "Approve this loan?")}
    body = {"model": "m", "messages": [question]}
    return httpx.post(f"{run.base_url}/v1/chat/completions", json=body).raise_for_status()

def decide():
    with bitexact.run("loan-42") as run:
        ask(run)
        return None if os.environ.get("SKIP") else credit_score("user:7")
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project/tests").mkdir(parents=True)
    (tmp_path / "project/pytest.ini").write_text("[pytest]\naddopts = --strict-markers\n")
    return tmp_path / "project"


def write(project, tests):
    (project / "tests/test_loan.py").write_text(AGENT + textwrap.dedent(tests))


def run_pytest(project, *flags, **env):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "bitexact_cli.pytest_plugin", *flags]
    # The frameworks' own plugins take seconds to load. tests/system has the entry point.
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | env
    return subprocess.run(command, cwd=project, env=env, capture_output=True, text=True).stdout


def test_a_pack_is_recorded_and_then_replayed_in_strict_mode(project, model):
    write(
        project,
        """
        @pytest.mark.bitexact("packs/loan-42.zip")
        def test_loan():
            assert decide() in (712, None)
            with pytest.raises(ValueError), bitexact.run("not an id"): ...

        @pytest.fixture
        def run():
            with bitexact.run("held") as run: yield run

        @pytest.mark.bitexact("packs/held.zip", ignore="messages[0].content")
        def test_in_a_fixtures_run(run):
            ask(run)

        def test_unmarked():
            assert not {"BITEXACT_REPLAY", "BITEXACT_FAILURE_MODE"} & set(os.environ)
        """,
    )
    assert "make it with `pytest --bitexact-record`" in run_pytest(project)

    assert "3 passed" in run_pytest(project, "--bitexact-record", BITEXACT_UPSTREAM=model.url)
    (project / "ran").unlink()
    pack = project / "tests/packs/loan-42.zip"
    recorded = pack.read_bytes()

    assert "3 passed" in run_pytest(project, BITEXACT_TRUSTED_KEYS="ab" * 32)
    changed = run_pytest(project, PROMPT="Refuse this loan?")
    assert "1 failed, 2 passed" in changed
    assert 'replayed  "Refuse this loan?"' in changed
    skipping = run_pytest(project, SKIP="1")
    assert "1 failed, 2 passed" in skipping
    assert "step 2: tool credit_score was never asked for" in skipping
    assert (len(model.requests), (project / "ran").exists()) == (2, False)
    assert not Path(os.environ["BITEXACT_HOME"]).exists()

    assert "2 failed" in run_pytest(project, "--bitexact-record")  # The model is out of reach.
    assert pack.read_bytes() == recorded
    pack.write_bytes(recorded[:-30])
    assert "is not intact" in run_pytest(project)


def test_a_mark_that_is_misused_says_how(project):
    write(
        project,
        """
        @pytest.mark.bitexact
        def test_bare(): ...

        @pytest.mark.bitexact("a.zip", ignored=["x"])
        def test_misspelt(): ...

        @pytest.mark.bitexact("a.zip")
        def test_without_a_run(): ...
        """,
    )

    output = run_pytest(project, "--bitexact-record")

    for problem in ("the path of one pack", "and not ignored", "the test opened no run"):
        assert problem in output
    assert "1 failed, 2 errors" in output
