"""The policy that a home's collector last ran with.

A command that finds no collector takes the journals in itself, perhaps from a shell that never
had BITEXACT_CAPTURE_POLICY. It must not store what that collector would have kept out.
"""

import os
from pathlib import Path

from bitexact_runtime.settings import Settings

_NAME = "capture-policy.path"


def remember_policy(settings: Settings) -> None:
    if settings.capture_policy:
        (settings.home / _NAME).write_bytes(os.fsencode(settings.capture_policy))
    else:
        (settings.home / _NAME).unlink(missing_ok=True)


def with_remembered_policy(settings: Settings) -> Settings:
    if settings.capture_policy or not (settings.home / _NAME).exists():
        return settings
    path = Path(os.fsdecode((settings.home / _NAME).read_bytes()))
    return settings.model_copy(update={"capture_policy": path})
