"""One test's go at its pack: a replay of it, or a live run that makes it afresh."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from bitexact._context import OPEN
from bitexact._settings import REPLAY_VARIABLE
from bitexact_cli.errors import CommandError
from bitexact_cli.replay.loading import NotIntactError, load_pack
from bitexact_cli.replay.outcome import Cause
from bitexact_cli.replay.player import Player, Terms
from bitexact_cli.replay.report import describe
from bitexact_cli.replay.running import environment
from bitexact_cli.replay.server import serving
from bitexact_verifier import describe as describe_verdict

Environment = Mapping[str, str | None]

_STRICT = {"BITEXACT_FAILURE_MODE": "strict"}
_OPTIONS = {"ignore", "allow_live", "run", "expect_recorder_key"}
# A test's run must reach no store but its own.
_ELSEWHERE = ("COLLECTOR_URL", "JOURNAL", "URL", "TOKEN", "DATABASE_URL", "NATS_URL")


class Take:
    is_judged = False

    def rolling(self) -> AbstractContextManager[None]:
        raise NotImplementedError

    def environment(self) -> Environment:
        """None takes a variable away."""
        raise NotImplementedError

    def judge(self) -> str | None:
        """Conclude a test that has passed so far, and return why it should fail."""
        raise NotImplementedError

    def explanation(self) -> str | None:
        """What may be behind an error that the test raised."""
        return None

    def has_an_open_run(self) -> bool:
        return bool(OPEN)


def take_for(
    args: Sequence[Any], options: Mapping[str, Any], folders: Sequence[Path], *, afresh: bool
) -> Take:
    """From the arguments of a mark. Raises ValueError with what the test's author should do."""
    if len(args) != 1 or not isinstance(args[0], str | os.PathLike):
        raise ValueError("the mark takes the path of one pack")
    if unknown := sorted(options.keys() - _OPTIONS):
        raise ValueError(f"the mark takes {', '.join(sorted(_OPTIONS))}, and not {unknown[0]}")
    places = [folder / args[0] for folder in folders]
    if afresh:
        known = [place for place in places if place.is_file()]
        return _Recording((known or [p for p in places if p.parent.is_dir()] or places)[0])
    pack = next((place for place in places if place.is_file()), None)
    if pack is None:
        raise ValueError(f"there is no {places[0]}; make it with `pytest --bitexact-record`")
    pins = _listed(options.get("expect_recorder_key"))
    try:
        record = load_pack(pack, pins, options.get("run"), or_trusted=False)
    except NotIntactError as error:
        raise ValueError(f"{pack} is not intact\n{describe_verdict(error.verdict)}") from None
    except CommandError as error:
        raise ValueError(str(error)) from None
    player = Player(record, Terms(_listed(options.get("ignore")), bool(options.get("allow_live"))))
    if player.obstacles():
        raise ValueError(describe(player.outcome()))
    return _Replaying(player)


class _Replaying(Take):
    def __init__(self, player: Player) -> None:
        self._player = player

    @contextmanager
    def rolling(self) -> Iterator[None]:
        with serving(self._player) as self._address:
            yield

    def environment(self) -> Environment:
        return {**environment(self._player, self._address), **_STRICT}

    def judge(self) -> str | None:
        self.is_judged = True
        outcome = self._player.outcome()
        return describe(outcome) if outcome.findings else None

    def explanation(self) -> str | None:
        outcome = self._player.outcome()
        follows = (Cause.MISSING_CALL, Cause.NO_RUN, Cause.CHANGED_ENDING)  # From the error itself.
        is_a_cause = outcome.findings and outcome.findings[0].cause not in follows
        return describe(outcome) if is_a_cause else None


class _Recording(Take):
    """The pack is replaced only if the test passes."""

    def __init__(self, pack: Path) -> None:
        self._pack = pack

    @contextmanager
    def rolling(self) -> Iterator[None]:
        with tempfile.TemporaryDirectory(prefix="bitexact-", ignore_cleanup_errors=True) as home:
            self._home = home
            yield

    def environment(self) -> Environment:
        unset = dict.fromkeys([REPLAY_VARIABLE, *(f"BITEXACT_{name}" for name in _ELSEWHERE)])
        return {**unset, "BITEXACT_HOME": self._home, **_STRICT}

    def judge(self) -> str | None:
        """The services get a process of their own, since they would take over pytest's logging."""
        self.is_judged = True
        env = {**os.environ, **self.environment()}
        done = subprocess.run(
            [sys.executable, "-m", "bitexact_cli.replay.only_run", self._pack],
            env={name: value for name, value in env.items() if value is not None},
            capture_output=True,
            text=True,
            check=False,
        )
        return f"BitExact wrote no pack: {done.stderr.strip()}" if done.returncode else None


def _listed(given: Any) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())
