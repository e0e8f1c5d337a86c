"""Tools whose code runs after their call: coroutines, generators and async generators."""

import asyncio
import functools
import gc
import inspect
import pickle
import sys

import pytest

import bitexact

at_the_call = pytest.mark.skipif(sys.version_info < (3, 11), reason="3.10 binds at the first step")


@bitexact.record_tool
async def coroutine(ids):
    return [1]


@bitexact.record_tool
def generator(ids):
    yield 1


@bitexact.record_tool
async def async_generator(ids):
    yield 1


@pytest.fixture(params=[coroutine, generator, async_generator])
def tool(request):
    return request.param


async def drain(made):
    if inspect.iscoroutine(made):
        return await made
    return list(made) if inspect.isgenerator(made) else [item async for item in made]


def behind_a_decorator(function):
    return functools.wraps(function)(lambda *args: function(*args))


@at_the_call
@pytest.mark.parametrize("outer", [lambda f: f, bitexact.propagate, bitexact.record_check])
async def test_arguments_are_recorded_as_they_were_at_the_call(collector, tool, outer):
    with bitexact.run("r"):
        ids = [1]
        made = outer(tool)(ids)
        ids.append(2)
        assert await drain(made) == [1]

    assert collector.only("tool_call")["fields"] == {"args": {"ids": [1]}, "result": [1]}


@at_the_call
async def test_one_first_run_after_its_run_is_a_gap_there_and_in_no_other(collector, tool):
    with bitexact.run("a"):
        made = tool([])
    with bitexact.run("b"):
        assert await drain(made) == [1]

    assert collector.events("tool_call") == []
    assert (collector.only("gap")["run"], collector.gaps()[0][0]) == ("a", "run_ended")


@at_the_call
def test_a_missing_argument_raises_at_the_call(collector, tool):
    with pytest.raises(TypeError, match="missing 1 required"):
        tool()
    with bitexact.run("r"), pytest.raises(TypeError, match="missing 1 required"):
        tool()

    assert collector.only("tool_call")["meta"]["status"] == "error"


async def test_one_made_outside_any_run_belongs_to_the_run_that_starts_it(collector, tool):
    made = tool([])
    with bitexact.run("r"):
        await drain(made)

    assert collector.kinds() == ["run_meta", "tool_call", "run_end"]


async def test_one_that_never_starts_records_nothing_and_warns_of_nothing(collector, recwarn):
    hidden = bitexact.record_tool(behind_a_decorator(coroutine.__wrapped__))
    with bitexact.run("r"):
        generator([]), async_generator([]), coroutine([]).close(), hidden([]).close()
        task = asyncio.create_task(coroutine([]))
        task.cancel()
        await asyncio.wait([task])
    del task
    gc.collect()

    assert collector.kinds() == ["run_meta", "run_end"]
    assert [warning for warning in recwarn if warning.category is RuntimeWarning] == []


def test_frameworks_see_the_function_as_it_was(tool):
    probes = [inspect.isfunction, inspect.iscoroutinefunction, asyncio.iscoroutinefunction]
    probes += [inspect.isgeneratorfunction, inspect.isasyncgenfunction]
    desk = type("Desk", (), {"recorded": tool, "bare": tool.__wrapped__})()

    for ours, theirs in [(tool, tool.__wrapped__), (desk.recorded, desk.bare)]:
        assert [probe(ours) for probe in probes] == [probe(theirs) for probe in probes]
    assert pickle.loads(pickle.dumps(tool)) is tool


async def test_a_generator_behind_a_plain_decorator_is_watched(collector, tool):
    with bitexact.run("r"):
        assert await drain(bitexact.record_tool(behind_a_decorator(tool.__wrapped__))([])) == [1]

    assert collector.only("tool_call")["fields"] == {"args": {"ids": []}, "result": [1]}


def test_a_generator_that_its_decorator_primed_still_takes_a_send(collector):
    def echo():
        yield (yield)

    @bitexact.record_tool
    @functools.wraps(echo)
    def primed():
        next(made := echo())
        return made

    with bitexact.run("r"):
        assert primed().send(5) == 5


async def test_a_call_that_outlives_its_run_has_one_entry_and_one_gap(collector):
    go_on = asyncio.Event()
    with bitexact.run("r"):
        task = asyncio.create_task(bitexact.record_tool(go_on.wait)())
        await asyncio.sleep(0)
    go_on.set()

    assert await task is True
    assert collector.kinds() == ["run_meta", "tool_call", "gap", "run_end"]


async def test_in_strict_mode_the_body_does_not_run_after_the_run(collector, strict, tool):
    ran = []
    with bitexact.run("r"):
        plain = bitexact.propagate(bitexact.record_tool(lambda: ran.append(True)))
        stepped = bitexact.propagate(tool)

    with pytest.raises(bitexact.CaptureGap, match="run_ended"):
        plain()
    with pytest.raises(bitexact.CaptureGap, match="run_ended"):
        await drain(stepped([]))
    assert ran == []
