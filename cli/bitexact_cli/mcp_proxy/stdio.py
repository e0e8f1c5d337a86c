"""The proxy on stdio: it starts the server, and stands between it and the client."""

import os
import resource
import select
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from threading import TIMEOUT_MAX, Lock, Thread, Timer
from typing import NoReturn

from bitexact._ids import random_id
from bitexact_cli.errors import CommandError
from bitexact_cli.mcp_proxy.conversation import CLIENT_LEFT, SERVER_LEFT, Conversation, Server
from bitexact_cli.mcp_proxy.framing import Frame, Lines
from bitexact_cli.mcp_proxy.recorder import Recorder
from bitexact_cli.mcp_proxy.screen import Held, Screen

# A line if it has ended, and what to pass on.
_Line = tuple[Frame | None, bytes]

_STDIN, _STDOUT = 0, 1
_CHUNK_BYTES = 256 * 1024
_PASSED_ON = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
)
# A client that is leaving closes stdin, sends SIGTERM, and two seconds later kills us both.
_LAST_ANSWERS_S = 1.0


def serve(
    command: list[str], recorder: Recorder, screen: Screen | None = None, *, stops: bool = False
) -> int:
    """Return the server's exit code. With `stops`, it does not outlast a SIGINT or a SIGTERM."""
    server = Server(os.path.basename(command[0]), "stdio")
    code = _Between(command, Conversation(recorder, server, random_id()), screen, stops).run()
    recorder.finish()
    return code


@contextmanager
def starting_threads() -> Iterator[None]:
    """A signal that lands on another thread would not wake the main one to pass it on."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def exit_as(code: int) -> NoReturn:
    """End as a process did that has this exit code."""
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would overwrite the server's.
        with suppress(OSError):  # SIGKILL has no handler to take away.
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    os._exit(code)  # A thread may still be waiting on the client.


class _Between:
    def __init__(
        self, command: list[str], conversation: Conversation, screen: Screen | None, stops: bool
    ) -> None:
        self._conversation = conversation
        self._screen = screen
        self._stops = stops
        self._to_client = _ToClient()
        self._client_has_left = False
        self._process: subprocess.Popen[bytes] | None = None
        self._early_signals: list[int] = []
        for number in _PASSED_ON:
            if (
                signal.getsignal(number) != signal.SIG_IGN
            ):  # As under nohup. The server inherits it.
                signal.signal(number, self._pass_on)
        its_stdin, self._to_server = os.pipe()
        self._from_server, its_stdout = os.pipe()
        try:
            self._process = subprocess.Popen(
                command, stdin=its_stdin, stdout=its_stdout, close_fds=False
            )
        except OSError as error:
            raise CommandError(f"cannot start {command[0]}: {error.strerror}") from None
        os.close(its_stdin)
        os.close(its_stdout)
        for early in self._early_signals:
            self._process.send_signal(early)

    def run(self) -> int:
        assert self._process
        has_exited, on_exit = os.pipe()
        answers = Thread(target=self._pump_answers, args=(has_exited,), daemon=True)
        with starting_threads():
            Thread(target=self._pump_requests, daemon=True).start()
            answers.start()
        code = self._process.wait()
        for number in _PASSED_ON:  # There is nobody to pass them on to.
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        os.close(on_exit)
        answers.join()
        self._give_up()  # On those that came after the server's output had ended.
        return code

    def _pump_requests(self) -> None:
        lines = _lines(_chunks(_STDIN))
        onward = self._sifted(self._screen, lines) if self._screen else lines
        try:
            if _pump(onward, self._conversation.from_client, partial(_write_all, self._to_server)):
                self._client_has_left = True
            else:
                _hang_up(_STDIN)
        finally:
            os.close(self._to_server)

    def _sifted(self, screen: Screen, lines: Iterator[_Line]) -> Iterator[_Line]:
        """The pieces of a line that is too long to hold are dropped, since it may be a call."""
        for screened in (screen.sift(frame) for frame, _ in lines if frame):
            self._to_client.interject(screened.reply)
            for held in screened.held:
                Thread(target=self._hold, args=(screen, held), daemon=True).start()
            if screened.onward:
                yield screened.onward, screened.onward + b"\n"

    def _hold(self, screen: Screen, held: Held) -> None:
        if not held.cancelled.wait(min(held.served.patience_s, TIMEOUT_MAX)):
            self._to_client.interject(screen.release(held))

    def _pump_answers(self, has_exited: int) -> None:
        chunks = _chunks(self._from_server, has_exited)
        if not _pump(_lines(chunks), self._conversation.from_server, self._to_client.write):
            self._client_has_left = True
        os.close(self._from_server)
        self._give_up()
        _hang_up(_STDOUT)

    def _give_up(self) -> None:
        self._conversation.give_up(CLIENT_LEFT if self._client_has_left else SERVER_LEFT)

    def _pass_on(self, number: int, _frame: object) -> None:
        if self._process is None:
            self._early_signals.append(number)
            return
        self._process.send_signal(number)
        if number == signal.SIGTERM and self._client_has_left:
            Timer(_LAST_ANSWERS_S, self._give_up).start()
        if self._stops and number in (signal.SIGINT, signal.SIGTERM):
            Timer(_LAST_ANSWERS_S, self._process.kill).start()


class _ToClient:
    """Our own answers go between the server's lines, and a long line passes in pieces."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._is_mid_line = False
        self._waiting = b""

    def write(self, content: bytes) -> None:
        with self._lock:
            _write_all(_STDOUT, content)
            if content:
                self._is_mid_line = not content.endswith(b"\n")
            self._catch_up()

    def interject(self, message: bytes) -> None:
        with self._lock, suppress(OSError):
            self._waiting += message and message + b"\n"
            self._catch_up()

    def _catch_up(self) -> None:
        if not self._is_mid_line:
            waiting, self._waiting = self._waiting, b""
            _write_all(_STDOUT, waiting)


def _pump(
    lines: Iterator[_Line], observe: Callable[[Frame], object], write: Callable[[bytes], None]
) -> bool:
    """Pass each line on once it has been observed. False means that the reader has gone."""
    for frame, content in lines:
        if frame:
            observe(frame)
        try:
            write(content)
        except OSError:
            return False
    return True


def _lines(chunks: Iterator[bytes]) -> Iterator[_Line]:
    lines = Lines()
    for chunk in chunks:
        yield from lines.feed(chunk)
    yield lines.finish()


def _chunks(source: int, *until: int) -> Iterator[bytes]:
    """Read to the end, or until `until` is ready and nothing waits: a child may hold a pipe."""
    with suppress(OSError):
        while source in select.select([source, *until], [], [])[0]:
            if not (chunk := os.read(source, _CHUNK_BYTES)):
                return
            yield chunk


def _write_all(sink: int, content: bytes) -> None:
    rest = memoryview(content)
    while rest:
        try:
            rest = rest[os.write(sink, rest) :]
        except BlockingIOError:  # Some clients hand their child a descriptor that does not block.
            select.select([], [sink], [])


def _hang_up(descriptor: int) -> None:
    """Close our end of a pipe, but leave its number taken."""
    with open(os.devnull, "r+b") as nowhere:
        os.dup2(nowhere.fileno(), descriptor)
