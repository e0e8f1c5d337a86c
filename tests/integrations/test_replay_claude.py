"""The real Claude CLI, replayed on another day and as if on another machine."""

import asyncio
import shutil
import subprocess
import tempfile
from pathlib import Path

import claude_agent_sdk
import pytest
from claude_agent_sdk import HookMatcher

from bitexact_cli.replay.report import describe
from tests.integrations.claude_cli import calls, converse

pytestmark = pytest.mark.slow

CLI = Path(claude_agent_sdk.__file__).with_name("_bundled") / "claude"
PRESET = {"type": "preset", "preset": "claude_code"}


@pytest.fixture
def agent(model, tmp_path):
    """Each run has a home, a device id and a working directory of its own."""

    def on(*, is_elsewhere, **options):
        scratch = Path(tempfile.mkdtemp(dir=tmp_path))
        (folder := scratch / "project").mkdir()
        (folder / "CLAUDE.md").write_text("Be brief.")
        # The two zones are 26 hours apart.
        env = {"TZ": "Etc/GMT+12", "SHELL": "/bin/bash"}
        if is_elsewhere:
            env = {"TZ": "Pacific/Kiritimati", "SHELL": "/bin/sh"}
            subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
            if shutil.which("setarch"):  # Linux then gives another version as its own.
                options["cli_path"] = script = scratch / "claude"
                script.write_text(f'#!/bin/sh\nexec setarch --uname-2.6 "{CLI}" "$@"\n')
                script.chmod(0o755)

        def decide(run):
            settings = {"cwd": folder, "env": env | {"ANTHROPIC_BASE_URL": run.base_url}}
            return asyncio.run(converse(model, scratch, **settings, **options)).result

        return decide

    return on


def answer(model):
    return model.reply_to("/v1/messages", {"stream": True, "model": "fake"})


@pytest.mark.parametrize(
    "options",
    [
        {"system_prompt": PRESET},
        {"system_prompt": PRESET | {"exclude_dynamic_sections": True}},
        {"system_prompt": PRESET, "setting_sources": ["project"]},
        # For an older model, the CLI puts its notes in the user's message.
        {"system_prompt": PRESET, "tools": PRESET, "extra_args": {"model": "claude-haiku-4-5"}},
    ],
    ids=["preset", "static preset", "CLAUDE.md", "older model"],
)
def test_a_run_replays_elsewhere(studio, model, agent, options):
    model.script.append(answer(model))
    live = studio.record(agent(is_elsewhere=False, **options), upstream=model.url)

    again = studio.replay(agent(is_elsewhere=True, **options))

    assert not again.findings, describe(again.outcome)
    assert (live.result, again.result, len(model.requests)) == (model.text, model.text, 1)


def test_a_subagent_replays_elsewhere(studio, model, agent):
    task = {"description": "Look", "prompt": "Look it up.", "run_in_background": False}
    model.script += [calls(("Agent", task)), answer(model), answer(model)]
    studio.record(agent(is_elsewhere=False, tools=["Agent"]), upstream=model.url)

    again = studio.replay(agent(is_elsewhere=True, tools=["Agent"]))

    assert not again.findings, describe(again.outcome)
    assert (again.result, again.outcome.served) == (model.text, 3)


def test_the_agents_own_dates_count(studio, model, agent):
    def stating(day):
        said = f"Note.\n\nToday's date is 2020-01-0{day}."

        async def hook(*_):
            output = {"hookEventName": "UserPromptSubmit", "additionalContext": said}
            return {"hookSpecificOutput": output}

        return {"system_prompt": said, "hooks": {"UserPromptSubmit": [HookMatcher(hooks=[hook])]}}

    studio.record(agent(is_elsewhere=False, **stating(1)), upstream=model.url)

    again = studio.replay(agent(is_elsewhere=True, **stating(2)))

    changes = again.findings[0].changes
    assert [change.place for change in changes] == ["messages[1].content[0].text", "system[2].text"]
    assert all(change.before.replace("01-01", "01-02") == change.after for change in changes)
