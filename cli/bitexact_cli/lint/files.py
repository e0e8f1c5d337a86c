"""Finding and reading the files to lint."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bitexact_cli.lint.source import Finding, SourceError, lint_source

_MOST_MIB = 8
_NEVER_SOURCE = {"__pycache__", "__pypackages__", "node_modules", "site-packages", "dist-packages"}
_SOURCE_ONLY_AS_A_PACKAGE = {"build", "dist", "venv"}
_MARKS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


@dataclass
class Report:
    findings: dict[Path, list[Finding]] = field(default_factory=dict)
    errors: dict[Path, str] = field(default_factory=dict)


def lint_paths(paths: Iterable[Path]) -> Report:
    """Lint each file once. One that cannot be linted is reported, and does not stop the rest."""
    report = Report()
    seen = set()

    def note_unlisted(error: OSError) -> None:
        report.errors[Path(error.filename)] = str(error.strerror)

    for given in paths:
        for path in _walk(given, note_unlisted) if os.path.isdir(given) else [given]:
            if (real := os.path.realpath(path)) in seen:
                continue
            seen.add(real)
            try:
                report.findings[path] = lint_source(_read(path))
            except OSError as error:
                report.errors[path] = str(error.strerror)
            except SourceError as error:
                report.errors[path] = str(error)
    return report


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        source = file.read((_MOST_MIB << 20) + 1)
    if path.suffix.lower() == ".ipynb":  # Its JSON would parse as Python, and look clean.
        raise SourceError("is a notebook; export it as a script, and lint that")
    if len(source) > _MOST_MIB << 20:
        raise SourceError(f"is over the limit of {_MOST_MIB} MiB")
    return source


def _walk(top: Path, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    for folder, folders, files in os.walk(top, onerror=on_error):
        folders[:] = sorted(name for name in folders if _holds_own_source(Path(folder, name)))
        for name in sorted(files):
            path = Path(folder, name)
            if name.lower().endswith((".py", ".pyw")) and name[0] != "." and os.path.isfile(path):
                yield path


def _holds_own_source(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _NEVER_SOURCE:
        return False
    if folder.name in _SOURCE_ONLY_AS_A_PACKAGE:
        return os.path.exists(folder / "__init__.py")
    return not any(os.path.exists(folder / mark) for mark in _MARKS_OF_AN_ENVIRONMENT)
