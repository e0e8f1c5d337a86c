"""Replays a trial from its pack, as someone would who has nothing else of it."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from bench.agents.lending import PROMPT, instructions
from bench.matrix.forks import Worker
from bench.matrix.plan import NEW_WORD, OLD_WORD
from bench.matrix.trial import Replay, Trial
from bitexact_cli.replay.loading import load_pack
from bitexact_cli.replay.player import Player, Terms
from bitexact_cli.replay.running import environment
from bitexact_cli.replay.server import serving

# These are 26 hours apart, so the date is never the same in both.
RECORDING_ZONE, _REPLAY_ZONE = "Etc/GMT+12", "Pacific/Kiritimati"


def with_replays(trial: Trial, worker: Worker, key: str) -> Trial:
    """`key` is the recorder's, to be pinned."""
    if not (trial.case.is_replayed and trial.pack):
        return trial
    reworded = {PROMPT: instructions().replace(OLD_WORD, NEW_WORD)}
    return replace(
        trial,
        replay=_replay(trial, worker, key, {}),
        reworded=_replay(trial, worker, key, reworded),
    )


def _replay(trial: Trial, worker: Worker, key: str, changes: Mapping[str, str]) -> Replay:
    with tempfile.TemporaryDirectory(prefix="bitexact-replay-") as folder:
        home = Path(folder)
        pack, store = home / "loan.zip", home / "store"
        pack.write_bytes(trial.pack)
        player = Player(load_pack(pack, [key]), Terms())
        if player.obstacles():
            return Replay(player.outcome())
        elsewhere = {
            "TZ": _REPLAY_ZONE,
            "HOME": folder,
            "CLAUDE_CONFIG_DIR": str(home / "claude"),
            "BITEXACT_HOME": str(store),
        }
        with serving(player) as address:
            env = {**environment(player, address), **elsewhere, **changes}
            take = worker.run(trial.case, env, cwd=home)
        return Replay(
            player.outcome(exit_code=int(bool(take.raised))),
            answer=take.answer,
            traceback=take.traceback,
            tool_calls=take.tool_calls,
            has_recorded=store.exists(),
            died=take.died,
        )
