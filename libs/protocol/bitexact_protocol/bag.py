"""The rules of a BagIt 1.0 bag (RFC 8493), over files that the caller reads."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import unquote

from bitexact_protocol.errors import FormatError, OversizeError
from bitexact_protocol.pack import DECLARATION_FILE, PAYLOAD

DECLARATION = b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n"
MAX_PATH_BYTES = 1024

_ALGORITHMS = {
    "md5": hashlib.md5,
    "sha1": hashlib.sha1,
    "sha256": hashlib.sha256,
    "sha512": hashlib.sha512,
}
# A digest, and a path in which every byte is escaped.
_MAX_LINE_BYTES = 4 * MAX_PATH_BYTES
_DECLARATION = re.compile(
    rb"BagIt-Version: 1\.0(\r\n?|\n)Tag-File-Character-Encoding: (?i:UTF-8)(\r\n?|\n)?"
)
_MANIFEST_LINE = re.compile(r"((?:[0-9A-Fa-f]{2})+)[ \t]+(?:\./)?(.+)")
_ESCAPE = re.compile(r"%(?:0[AaDd]|25)")
_LINE = re.compile(rb"[^\r\n]+")
_UNSAFE = re.compile(r"^~|^[A-Za-z]:|[\\\x00-\x1f\x7f]|(?:^|/)\.{0,2}(?:/|$)")


def check_path(path: str) -> None:
    """Raise FormatError unless unpacking this path stays inside the bag, on any system."""
    if len(path.encode()) > MAX_PATH_BYTES:
        raise OversizeError(f"a path is longer than {MAX_PATH_BYTES} bytes")
    if _UNSAFE.search(path):
        raise FormatError(f"the path {path!r} is unsafe")


def check_paths(files: Iterable[str]) -> None:
    """Raise FormatError unless every path is safe, and no file would overwrite another."""
    seen = []
    for path in files:
        check_path(path)
        # With this separator, a file sorts right before whatever claims to lie inside it.
        seen.append(unicodedata.normalize("NFC", path).casefold().replace("/", "\0") + "\0")
    seen.sort()
    for index in range(1, len(seen)):
        if seen[index].startswith(seen[index - 1]):
            path = seen[index - 1][:-1].replace("\0", "/")
            raise FormatError(f"the path {path!r} occurs twice, if letter case is ignored")


class Bag:
    """A complete bag. Its checksums are checked as its files are read, so each is read once.

    Raises FormatError if the bag is not complete. It is valid if `altered` then yields nothing.
    """

    def __init__(self, files: Iterable[str], read: Callable[[str], Iterable[bytes]]) -> None:
        self._read = read
        # Each path maps to itself, so that all manifests share one copy of it.
        paths = {path: path for path in files}
        if DECLARATION_FILE not in paths:
            raise FormatError(f"there is no {DECLARATION_FILE} at the top")
        if not _DECLARATION.fullmatch(_start_of(read(DECLARATION_FILE))):
            raise FormatError(f"{DECLARATION_FILE} does not declare BagIt 1.0 in UTF-8")
        manifests = {
            name: file for name in _ALGORITHMS if (file := f"manifest-{name}.txt") in paths
        }
        if not manifests:
            raise FormatError("the bag has no manifest")
        payload = [path for path in paths if path.startswith(PAYLOAD)]
        self._manifests: list[tuple[str, dict[str, bytes]]] = []
        for name, file in manifests.items():
            self._add_manifest(name, file, paths, required=payload)
        for name in _ALGORITHMS:
            if (file := f"tagmanifest-{name}.txt") in paths:
                self._add_manifest(name, file, paths, required=manifests.values())
        self._unread = {path: None for _, listed in self._manifests for path in listed}
        self._altered: dict[str, None] = {}

    def read(self, path: str) -> Iterator[bytes]:
        """Yield a file's bytes. Whether they were the listed ones is known only at their end."""
        checks = [
            (_ALGORITHMS[name](), listed[path])
            for name, listed in self._manifests
            if path in listed
        ]
        for chunk in self._read(path):
            for found, _ in checks:
                found.update(chunk)
            yield chunk
        self._unread.pop(path, None)
        for found, expected in checks:
            if found.digest() != expected:
                self._altered[path] = None

    def altered(self) -> list[str]:
        """Read the files that were not read to their end, and name all that differ."""
        for path in list(self._unread):
            for _ in self.read(path):
                pass
        return list(self._altered)

    def _add_manifest(
        self, algorithm: str, file: str, paths: dict[str, str], required: Iterable[str]
    ) -> None:
        listed: dict[str, bytes] = {}
        for digest, path in _manifest_lines(self._read(file), file):
            if path not in paths:
                raise FormatError(f"{file} lists {path!r}, which is missing")
            if path in listed:
                raise FormatError(f"{file} lists {path!r} twice")
            if path.startswith(PAYLOAD) == file.startswith("tag"):
                raise FormatError(f"{file} lists {path!r}, which does not belong in it")
            listed[paths[path]] = digest
        for path in required:
            if path not in listed:
                raise FormatError(f"{file} does not list {path!r}")
        self._manifests.append((algorithm, listed))


def _start_of(chunks: Iterable[bytes]) -> bytes:
    start = b""
    for chunk in chunks:
        start += chunk
        if len(start) > _MAX_LINE_BYTES:
            break
    return start


def _manifest_lines(chunks: Iterable[bytes], file: str) -> Iterator[tuple[bytes, str]]:
    for line in _tag_lines(chunks, file):
        try:
            match = _MANIFEST_LINE.fullmatch(line.decode())
        except UnicodeDecodeError:
            raise FormatError(f"{file} is not UTF-8") from None
        if not match:
            raise FormatError(f"{file} has a line that is not a checksum and a path")
        yield bytes.fromhex(match[1]), _ESCAPE.sub(lambda escape: unquote(escape[0]), match[2])


def _tag_lines(chunks: Iterable[bytes], file: str) -> Iterator[bytes]:
    """The lines that are not empty. Each may end in LF, CR or both."""
    rest = b""
    for chunk in chunks:
        lines = _LINE.findall(rest + chunk)
        if any(len(line) > _MAX_LINE_BYTES for line in lines):
            raise OversizeError(f"{file} has a line of more than {_MAX_LINE_BYTES} bytes")
        rest = lines.pop() if lines and not chunk.endswith((b"\r", b"\n")) else b""
        yield from lines
    if rest:
        yield rest
