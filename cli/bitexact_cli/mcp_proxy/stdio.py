"""The proxy on stdio: it starts the server, and stands between it and the client."""

import os
import resource
import select
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import suppress
from threading import Thread, Timer
from typing import NoReturn

from bitexact._ids import random_id
from bitexact_cli.errors import CommandError
from bitexact_cli.mcp_proxy.conversation import CLIENT_LEFT, SERVER_LEFT, Conversation, Server
from bitexact_cli.mcp_proxy.framing import Frame, Lines
from bitexact_cli.mcp_proxy.recorder import Recorder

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


def serve(command: list[str], recorder: Recorder) -> NoReturn:
    """Run until the server has ended, and then end as it did."""
    server = Server(os.path.basename(command[0]), "stdio")
    code = _Between(command, Conversation(recorder, server, random_id())).run()
    recorder.finish()
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would overwrite the server's.
        with suppress(OSError):  # SIGKILL has no handler to take away.
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    os._exit(code)  # A thread may still be waiting on the client.


class _Between:
    def __init__(self, command: list[str], conversation: Conversation) -> None:
        self._conversation = conversation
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
        # A signal that lands on another thread would not wake this one to pass it on.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)
        Thread(target=self._pump_requests, daemon=True).start()
        answers.start()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        code = self._process.wait()
        for number in _PASSED_ON:  # There is nobody to pass them on to.
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        os.close(on_exit)
        answers.join()
        self._give_up()  # On those that came after the server's output had ended.
        return code

    def _pump_requests(self) -> None:
        if _pump(_chunks(_STDIN), self._conversation.from_client, self._to_server):
            self._client_has_left = True
        else:
            _hang_up(_STDIN)
        os.close(self._to_server)

    def _pump_answers(self, has_exited: int) -> None:
        chunks = _chunks(self._from_server, has_exited)
        if not _pump(chunks, self._conversation.from_server, _STDOUT):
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


def _pump(chunks: Iterator[bytes], observe: Callable[[Frame], object], sink: int) -> bool:
    """Pass each line on once it has been observed. False means that the reader has gone."""
    for frame, content in _lines(chunks):
        if frame:
            observe(frame)
        try:
            _write_all(sink, content)
        except OSError:
            return False
    return True


def _lines(chunks: Iterator[bytes]) -> Iterator[tuple[Frame | None, bytes]]:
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
