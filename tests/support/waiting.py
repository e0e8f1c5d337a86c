"""Waiting for what must happen. The limits only end a broken test; they assert no speed."""

import asyncio
import time

LIMIT_S = 60


def wait_until(condition, what, limit_s=LIMIT_S):
    deadline = time.monotonic() + limit_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.03)
    return result


async def until(condition, what, limit_s=LIMIT_S):
    deadline = time.monotonic() + limit_s
    while not (result := await condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        await asyncio.sleep(0.02)
    return result
