"""Saves a pack from the API."""

import os
import tempfile
from pathlib import Path

from bitexact_cli.api import Api, Params, segment
from bitexact_cli.errors import CommandError
from bitexact_cli.output import progress


def export_pack(api: Api, ref: str, path: Path, attribution: Params, *, tree: bool = False) -> None:
    """The file appears whole or not at all, and only its owner can read it."""
    if str(path) == "-" or (path.exists() and not path.is_file()):
        raise CommandError(f"{path} is not a regular file; give the name of a file to write")
    try:
        # The file is opened first, so that an export which cannot be saved is not on the record.
        with (
            tempfile.TemporaryDirectory(dir=path.parent, prefix=".bitexact-") as folder,
            tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft,
            progress(f"exporting {path.name}", in_bytes=True) as report,
        ):
            api.download(f"runs/{segment(ref)}/export", attribution, draft, report, {"tree": tree})
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(path)
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None
