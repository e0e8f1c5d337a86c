"""Finds the signed checkpoints in a file that a SIEM exported.

Exports wrap a note in JSON, in JSON inside JSON, in CSV or in all of them, and each product has
its own shape. A note has a shape too, and its signature shows whether it was read rightly, so
this looks for the notes and leaves the wrappings unparsed.
"""

import re

from bitexact_cli.errors import CommandError
from bitexact_cli.text_files import read_text
from bitexact_protocol.limits import MIB

MAX_FILE_BYTES = 1024 * MIB

# What JSON makes of a note's characters, with a run of backslashes for each layer.
_ESCAPE = re.compile(r"\\{1,16}(?:u([0-9a-fA-F]{4})|([nrt])|([/\"]))")
_SIGNATURE = r"[A-Za-z0-9+/]{91}="
_NOTE = re.compile(
    r"\s(?:(?P<size>[0-9]{1,18})\s+(?P<root>[A-Za-z0-9+/]{43}=)"
    # Some programs save the dash as other characters.
    rf"(?:\s+\S{{1,8}}\s+(?P<origin>\S{{1,200}})\s+(?P<signature>{_SIGNATURE}))?|{_SIGNATURE})"
)
# A note that is cut early has no shape left, but the event around it has.
_MEMBER = re.compile(r'checkpoint"{1,2}\s{0,4}:\s{0,4}"{1,2}(?:[^\s"]{1,200}(?=\s)|(?=[^\s"]|\Z))')
_UNCLOSED_EVENT = re.compile(
    r'"ai\.bitexact\.log\.checkpoint"{1,2}\s{0,4},\s{0,16}"{1,2}subject[^}]*\Z'
)
_EVENT_CHARS = 4096


def read_checkpoints(path: str) -> list[str]:
    """Each distinct note, smallest first. Raises CommandError if there is none, or one is torn."""
    text = _ESCAPE.sub(_unescaped, read_text(path, MAX_FILE_BYTES, errors="replace"))
    notes, last_end = {}, 0

    def torn(place: int) -> CommandError:
        line = text.count("\n", 0, place + 1) + 1
        return CommandError(f"{path}, line {line}: a checkpoint is cut short or damaged")

    for found in _NOTE.finditer(text):
        size, root, origin, signature = found.group("size", "root", "origin", "signature")
        if signature is None:
            raise torn(found.start())
        last_end = found.end()
        notes[f"{origin}\n{size}\n{root}\n\n\N{EM DASH} {origin} {signature}\n"] = int(size)
    for member in _MEMBER.finditer(text):
        if not _NOTE.match(text, member.end()):
            raise torn(member.start())
    if cut := _UNCLOSED_EVENT.search(text, max(last_end, len(text) - _EVENT_CHARS)):
        raise torn(cut.start())
    if not notes:
        raise CommandError(
            f"{path} holds no checkpoint, so it proves nothing; export the events of type "
            "ai.bitexact.log.checkpoint whole and uncompressed, with their data.checkpoint"
        )
    return sorted(notes, key=notes.__getitem__)


def _unescaped(escape: re.Match[str]) -> str:
    """An escaped line end becomes a space, so that the file's own lines can still be counted."""
    character = chr(int(escape[1], 16)) if escape[1] else escape[3] or " "
    return character if character.isprintable() else " "
