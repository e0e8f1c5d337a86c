import collections

import pytest

from bitexact._journal.orphans import take_in


def check_every_source_is_dense_and_ended(events):
    sources = collections.defaultdict(list)
    for event in events:
        sources[event["source"]].append(event)
    for written in sources.values():
        assert sorted(event["seq"] for event in written) == list(range(len(written)))
        assert [event["seq"] for event in written if event.get("end")] == [len(written) - 1]


def test_importing_starts_nothing_and_loads_nothing_heavy(agent, journals, tmp_path):
    program = """
        import subprocess
        probe = "import sys, bitexact; print(*sys.modules)"
        print(subprocess.check_output([sys.executable, "-S", "-c", probe], text=True))
    """
    loaded = set(agent(program).split())

    assert "bitexact" in loaded
    assert not loaded & {"asyncio", "http", "inspect", "logging", "socket", "ssl", "threading"}
    assert not journals.parent.exists()


def test_a_clean_exit_delivers_everything_and_leaves_nothing(agent, collector, journals):
    agent("with bitexact.run('r'): tool(1)")

    assert collector.kinds() == ["run_meta", "tool_call", "run_end"]
    assert list(journals.iterdir()) == []


def test_with_no_collector_exit_never_waits_and_the_journal_stays(agent, journals):
    program = """
        time.sleep = lambda _: os._exit(3)
        with bitexact.run("r"): tool(1)
    """
    agent(program)
    sent = []

    assert take_in(journals, sent.append) == 1
    assert b"".join(sent).count(b"\n") == 3


@pytest.mark.slow
def test_a_hanging_collector_does_not_keep_the_process(agent, collector, journals):
    collector.answering.clear()
    agent("with bitexact.run('r'): tool(1)")
    take_in(journals, collector.accept)

    assert collector.kinds() == ["run_meta", "tool_call", "run_end"]


def test_a_run_in_a_later_exit_handler_is_not_lost(agent, collector, journals):
    program = """
        import atexit
        @atexit.register
        def last():
            with bitexact.run("late"): tool(2)
        with bitexact.run("r"): tool(1)
    """
    agent(program)
    take_in(journals, collector.accept)

    assert [call["run"] for call in collector.events("tool_call")] == ["r", "late"]


def test_a_forked_child_records_under_its_own_source(agent, collector, journals):
    program = """
        with bitexact.run("r"):
            tool("before")
            if os.fork() == 0:
                sys.exit(tool(0))
            os.wait()
            tool("after")
    """
    agent(program)

    sources = {e["fields"]["result"]: e["source"] for e in collector.events("tool_call")}
    assert sources["before"] == sources["after"] != sources[0]
    assert collector.only("run_end")["meta"]["shared"] is True
    assert collector.only("source_end")["source"] == sources[0]
    check_every_source_is_dense_and_ended(collector.events())
    assert list(journals.iterdir()) == []


def test_a_forked_child_does_not_keep_its_dead_parents_journal_alive(agent):
    program = """
        from bitexact._journal.orphans import take_in
        from bitexact._settings import journal_folder
        with bitexact.run("r"):
            parent = os.getpid()
            if os.fork() == 0:
                while os.getppid() == parent:
                    time.sleep(0.01)
                print(take_in(journal_folder(), lambda _: None), flush=True)
            os._exit(0)
    """
    assert agent(program) == "1\n"


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_workers_lose_nothing_even_with_no_journal(
    agent, collector, monkeypatch, method
):
    monkeypatch.setenv("BITEXACT_JOURNAL", "off")
    program = f"""
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        def joining(ref):
            with bitexact.join(ref): tool("joined")
        def own_run():
            with bitexact.run("own"): tool("own")
        if __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            with bitexact.run("r") as run, ProcessPoolExecutor(2, context) as pool:
                pool.submit(joining, run.ref).result()
                pool.submit(own_run).result()
                pool.submit(bitexact.propagate(tool), "propagated").result()
    """
    agent(program)

    calls = {e["fields"]["result"]: e["run"] for e in collector.events("tool_call")}
    assert calls == {"joined": "r", "own": "own", "propagated": "r"}
    check_every_source_is_dense_and_ended(collector.events())


def test_a_child_that_records_before_it_knows_of_the_fork_takes_no_number_of_its_parent(
    agent, collector
):
    program = """
        os.register_at_fork(after_in_child=lambda: tool("early"))  # It runs before the SDK's.
        with bitexact.run("r"):
            if os.fork() == 0: os._exit(0)
            os.wait()
            tool("parent")
        bitexact.flush(30)
    """
    agent(program)

    assert [event["fields"]["result"] for event in collector.events("tool_call")] == ["parent"]


@pytest.mark.slow
def test_signal_handlers_finalizers_and_forks_amid_recording_lose_nothing(
    agent, collector, monkeypatch
):
    monkeypatch.setenv("PYTHONMALLOC", "debug")  # So that a use of freed memory crashes.
    program = """
        import gc, itertools, threading
        calls, gone = itertools.count(), []
        def record(*_): tool(next(calls))
        class Litter:
            def __init__(self): self.cycle, self.note = self, bitexact.propagate(record)
            def __del__(self): self.note(), gone.append(None)
        def work():
            for _ in range(1500): Litter(), record()
        def alarmed(*_):  # A periodic timer would nest its handlers on a busy machine.
            record()
            if ringing: signal.setitimer(signal.ITIMER_REAL, 0.002)
        gc.set_threshold(20)
        with bitexact.run("r"):
            ringing = True
            signal.signal(signal.SIGALRM, alarmed)
            alarmed()
            thread = threading.Thread(target=bitexact.propagate(work))
            thread.start()
            for _ in range(5):
                if os.fork() == 0:
                    gc.disable()
                    bitexact.record_context("child", 1)
                    os._exit(bitexact.flush(30))
            work()
            thread.join()
            ringing = False
            signal.setitimer(signal.ITIMER_REAL, 0)
            assert [os.wait()[1] for _ in range(5)] == [0] * 5
            while len(gone) < 3000: gc.collect()  # It returns at once if another thread collects.
        print(next(calls), bitexact.flush(30))
    """
    made, undelivered = map(int, agent(program).split())

    source = collector.only("run_meta")["source"]
    own = [event for event in collector.events() if event["source"] == source]
    assert undelivered == 0
    assert [gap["meta"] for gap in collector.events("gap")] == []
    assert sorted(e["fields"]["result"] for e in own[1:-1]) == list(range(made))
    assert len(collector.events("context")) == 5
    check_every_source_is_dense_and_ended(own)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_run_follows_run_in_executor_into_a_process_pool(agent, collector, method):
    program = f"""
        import asyncio, contextvars, multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        def own_run():
            with bitexact.run("own"): tool("own")
        async def main(pool):
            def call(*args): return asyncio.get_running_loop().run_in_executor(pool, *args)
            for name in "ab":
                with bitexact.run(name):
                    assert await call(tool, name) == name
                    assert await call(abs, -1) == 1
                    await call(own_run)
                    ended = contextvars.copy_context()
            await call(tool, "outside")
            await ended.run(call, tool, "late")
            with bitexact.run("c"):
                await contextvars.Context().run(call, tool, "lost")
                (error,) = await asyncio.gather(call(lambda: 1), return_exceptions=True)
                assert "main.<locals>.<lambda>" in str(error)
        if __name__ == "__main__":
            with ProcessPoolExecutor(1, multiprocessing.get_context("{method}")) as pool:
                asyncio.run(main(pool))
    """
    agent(program)

    calls = sorted((e["run"], e["fields"]["result"]) for e in collector.events("tool_call"))
    assert calls == [("a", "a"), ("b", "b"), ("own", "own"), ("own", "own")]
    gaps = sorted((gap["run"], gap["meta"]["cause"]) for gap in collector.events("gap"))
    assert gaps == [("b", "run_ended"), ("c", "run_context_lost")]
    assert sorted(end["run"] for end in collector.events("source_end")) == ["a", "b", "c"]
    check_every_source_is_dense_and_ended(collector.events())


def test_a_worker_that_cannot_import_the_package_still_does_its_work(agent, collector):
    program = """
        import asyncio, multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        forget = (
            "import os, sys; sys.path[:] = [os.path.dirname(os.__file__)];"
            "[sys.modules.pop(name) for name in list(sys.modules) if 'bitexact' in name]"
        )
        async def main(pool):
            with bitexact.run("r"):
                print(await asyncio.get_running_loop().run_in_executor(pool, abs, -7))
        fork = multiprocessing.get_context("fork")
        with ProcessPoolExecutor(1, fork, exec, (forget, {})) as pool:
            asyncio.run(main(pool))
    """
    assert agent(program) == "7\n"
    assert collector.kinds() == ["run_meta", "run_end"]


def test_the_shipper_imports_nothing_that_a_fork_could_leave_half_imported(agent, collector):
    program = """
        import threading
        imported = []
        def note(event, args):
            if event == "import" and threading.current_thread() is not threading.main_thread():
                imported.append(args[0])
        sys.addaudithook(note)
        with bitexact.run("r"): tool(1)
        print(bitexact.flush(30), imported)
    """
    assert agent(program) == "0 []\n"


def test_a_tool_still_running_when_the_process_exits_is_on_the_record(agent, collector):
    program = """
        import threading
        running = threading.Event()
        @bitexact.record_tool
        def pay(amount): running.set(), time.sleep(60)
        with bitexact.run("r"):
            threading.Thread(target=bitexact.propagate(pay), args=(5,), daemon=True).start()
            running.wait()
    """
    agent(program)

    call = collector.only("tool_call")
    assert call["fields"] == {"args": {"amount": 5}}
    assert (call["meta"]["unfinished"], call["meta"].get("status")) == (True, None)
    assert collector.gaps() == [("run_ended", "record_tool:pay")]
