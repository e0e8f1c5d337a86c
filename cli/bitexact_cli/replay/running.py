"""Runs an agent's command against a player."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from typing import IO

from bitexact._settings import REPLAY_VARIABLE
from bitexact_cli.errors import CommandError
from bitexact_cli.replay.outcome import Outcome
from bitexact_cli.replay.player import Player
from bitexact_cli.replay.server import serving

# A client refuses to start without a key, though none is ever sent anywhere.
_KEY_VARIABLES = {
    "openai": ("OPENAI_API_KEY",),
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "azure": ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    "gemini": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
}
_PLACEHOLDER_KEY = "bitexact-replay-has-no-key"


def perform(player: Player, command: Sequence[str], output: IO[str] | None = None) -> Outcome:
    """The agent's standard output goes to `output`, or passes through."""
    if player.obstacles():
        return player.outcome()
    with serving(player) as address:
        env = {**os.environ, **environment(player, address)}
        try:
            exit_code = subprocess.run(command, env=env, stdout=output, check=False).returncode
        except OSError as error:
            raise CommandError(f"cannot run {command[0]}: {error.strerror}") from None
    return player.outcome(exit_code)


def environment(player: Player, address: str) -> Mapping[str, str]:
    """What an agent's environment needs on top of this process's."""
    env = {REPLAY_VARIABLE: address}
    if player.mode == "fork":
        return env
    steps = player.record.steps
    if any(step.via == "otlp" for step in steps):  # Its exporter would record the replay.
        env["OTEL_SDK_DISABLED"] = "true"
    if not (player.terms.live_model or player.terms.allow_live):
        for provider in {str(step.meta.get("provider")) for step in steps}:
            names = _KEY_VARIABLES.get(provider, ())
            if names and not any(os.environ.get(name) for name in names):
                env[names[0]] = _PLACEHOLDER_KEY
    return env
