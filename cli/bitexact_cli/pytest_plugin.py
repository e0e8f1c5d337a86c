"""`@pytest.mark.bitexact("packs/loan-42.zip")`, and `--bitexact-record`.

pytest loads this in every project that has BitExact installed, so it imports nothing until a test
bears the mark.
"""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from bitexact_cli.replay.takes import Take

_MARK = "bitexact"
_TAKE = pytest.StashKey["Take"]()
_HAS_PASSED = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("bitexact").addoption(
        "--bitexact-record",
        action="store_true",
        help="Run the tests that are marked `bitexact` live, and write their packs afresh.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{_MARK}(pack, *, ignore=(), allow_live=False, run=None, expect_recorder_key=()): "
        "serve the test's model calls and recorded tools from an evidence pack",
    )


@pytest.fixture(autouse=True)
def _bitexact_take(request: pytest.FixtureRequest) -> Iterator[None]:
    """It starts before the test's own fixtures, since one of them may open the run."""
    item = request.node
    mark = item.get_closest_marker(_MARK)
    if mark is None:
        yield
        return
    from bitexact_cli.replay.takes import take_for

    try:
        take = take_for(
            mark.args,
            mark.kwargs,
            folders=[Path(item.path).parent, request.config.rootpath],
            afresh=request.config.getoption("--bitexact-record"),
        )
    except ValueError as error:
        raise pytest.fail.Exception(f"BitExact: {error}", pytrace=False) from None
    with take.rolling(), pytest.MonkeyPatch.context() as patch:
        item.stash[_TAKE] = take
        _set_environment(patch, take)
        try:
            yield
            if item.stash.get(_HAS_PASSED, False) and not take.is_judged:
                _judge(take)
        finally:
            del item.stash[_TAKE]  # pytest keeps each item to the end, and a record may be large.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    take = item.stash.get(_TAKE, None)
    if take is None:
        return (yield)
    with pytest.MonkeyPatch.context() as patch:
        _set_environment(patch, take)  # A fixture may have cleared it since.
        try:
            yield
        except Exception as error:
            if explanation := take.explanation():
                error.add_note(explanation)
            raise
    item.stash[_HAS_PASSED] = True
    if not take.has_an_open_run():  # Else a fixture holds it, and the verdict has to wait.
        _judge(take)
    return None


def _set_environment(patch: pytest.MonkeyPatch, take: "Take") -> None:
    for name, value in take.environment().items():
        if value is None:
            patch.delenv(name, raising=False)
        else:
            patch.setenv(name, value)


def _judge(take: "Take") -> None:
    if fault := take.judge():
        pytest.fail(fault, pytrace=False)
