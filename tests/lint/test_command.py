import codecs
import json
import subprocess
import sys
from pathlib import Path

import pytest

from bitexact_cli.lint.files import lint_paths
from bitexact_cli.lint.source import SourceError, lint_source

ROOT = Path(__file__).parents[2]
CLOCK = "import time\nnow = time.time()\n"


def lint(*arguments, cwd):
    command = [sys.executable, "-m", "bitexact_cli", "lint", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def test_a_finding_is_printed_with_its_place_and_its_fix_and_the_code_is_not_run(tmp_path):
    (tmp_path / "agent.py").write_text(CLOCK + "open('ran', 'w')\n")

    done = lint("agent.py", cwd=tmp_path)

    assert done.returncode == 1
    assert done.stdout == (
        "agent.py:2:7: clock time.time() gives another time in a replay; "
        "read the clock in a @bitexact.record_tool function\n"
    )
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("folder", ["bench/agents", "examples"])
def test_our_own_agents_are_clean(folder):
    done = lint(folder, "--json", cwd=ROOT)

    files = len(list((ROOT / folder).rglob("*.py")))
    assert files
    assert json.loads(done.stdout) == {"files": files, "findings": [], "errors": []}
    assert done.returncode == 0


def test_files_that_cannot_be_linted_are_named_and_the_rest_still_are(tmp_path):
    (tmp_path / "broken.py").write_text("pass\ndef (:\n")
    (tmp_path / "good.py").write_text(CLOCK)

    done = lint("missing.py", ".", cwd=tmp_path)
    as_json = lint("missing.py", ".", "--json", cwd=tmp_path)

    assert done.returncode == as_json.returncode == 64
    assert done.stdout.startswith("good.py:2:7: clock ")
    assert "missing.py: No such file" in done.stderr
    assert "broken.py: cannot be parsed" in done.stderr
    assert "at line 2" in done.stderr
    report = json.loads(as_json.stdout)
    assert [error["file"] for error in report["errors"]] == ["missing.py", "broken.py"]
    [finding] = report["findings"]
    assert finding.pop("message") in done.stdout
    assert finding == {"file": "good.py", "line": 2, "column": 7, "rule": "clock"}


def test_a_walk_leaves_out_what_is_not_the_projects_own_unless_it_is_named(tmp_path):
    own = ["a.py", "app/b.py", "app/build/__init__.py", "env/c.py"]
    others = [".git/a.py", "py311/a.py", "node_modules/a.py", "build/a.py", "._a.py", "a.txt"]
    for name in [*own, *others, "py311/pyvenv.cfg"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(CLOCK)
    (tmp_path / "app/loop").symlink_to(tmp_path)

    report = lint_paths([tmp_path, tmp_path / "app", tmp_path / ".git", tmp_path / "a.txt"])

    assert list(report.findings) == [tmp_path / name for name in [*own, ".git/a.py", "a.txt"]]


def test_a_notebook_and_an_oversize_file_are_refused(tmp_path):
    (tmp_path / "a.ipynb").write_text('{"cells": []}')
    (tmp_path / "b.py").write_text("#" * ((8 << 20) + 1))

    notebook, large = lint_paths([tmp_path / "a.ipynb", tmp_path / "b.py"]).errors.values()

    assert "notebook" in notebook
    assert "8 MiB" in large


TEXT = 'import time\n\f\nask("café", time.time())\ntime.time()  # bitexact: ignore\n'


@pytest.mark.parametrize(
    "source",
    [
        TEXT.encode(),
        codecs.BOM_UTF8 + TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.rstrip().encode(),
        TEXT.replace("import time", "# coding: cp1252").encode("cp1252"),
    ],
    ids=["plain", "bom", "crlf", "cr", "no last newline", "declared encoding"],
)
def test_the_place_is_the_same_however_the_file_was_saved(source):
    assert [(each.line, each.column) for each in lint_source(source)] == [(3, 13)]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (TEXT.encode("utf-16"), "save it as UTF-8"),
        (TEXT.encode("cp1252"), "save it as UTF-8"),
        (b"# coding: hex\n", "save it as UTF-8"),
        (b"x = 1\0", "null bytes"),
        (b"x = " + b"-" * 100_000 + b"1", "nests too deeply"),
    ],
    ids=["utf-16", "undeclared encoding", "no text encoding", "binary", "deep"],
)
def test_what_python_would_refuse_is_refused_with_the_cause(source, cause):
    with pytest.raises(SourceError, match=cause):
        lint_source(source)


def test_a_message_repeats_no_argument():
    [finding] = lint_source(b"httpx.Client(auth='hunter2').get('http://127.0.0.1/?key=hunter2')")

    assert finding.message.startswith("httpx.Client().get() reaches")
    assert "hunter2" not in finding.message
