"""The `# bitexact: ignore` comments of a file."""

import io
import re
import tokenize
from collections import defaultdict

from bitexact_cli.lint.rules import Rule

_COMMENT = re.compile(
    r"\bbitexact\s*:\s*ignore(?P<whole_file>[-_]file)?(?![\w-])"
    r"(?:\s*\[(?P<rules>[^\]]*))?",
    re.IGNORECASE,
)
_EVERY_LINE = 0


class Ignores:
    def __init__(self, text: str) -> None:
        self._rules: dict[int, set[str]] = defaultdict(set)
        if not _COMMENT.search(text):
            return
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type == tokenize.COMMENT:
                for comment in _COMMENT.finditer(token.string):
                    line = _EVERY_LINE if comment["whole_file"] else token.start[0]
                    named = re.findall(r"[\w-]+", (comment["rules"] or "").lower())
                    self._rules[line].update(named or Rule)

    def cover(self, rule: Rule, first_line: int, last_line: int) -> bool:
        lines = (_EVERY_LINE, *range(first_line, last_line + 1))
        return any(rule in self._rules.get(line, ()) for line in lines)
