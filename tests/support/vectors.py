"""Where the test vectors are."""

import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def public_vectors(name):
    """Return a folder of third-party vectors, or skip: they are not part of the project."""
    folder = Path(os.environ.get("PUBLIC_VECTORS", ROOT.parent / "shared" / "vectors")) / name
    if not folder.is_dir():
        pytest.skip(f"the public {name} vectors are absent; PUBLIC_VECTORS names their folder")
    return folder


def protocol_vectors():
    return json.loads((ROOT / "tests/protocol-vectors/vectors.json").read_text(encoding="utf-8"))
