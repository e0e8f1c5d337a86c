"""Each sample marks the lines that must be flagged with `#! rule`. No other line may be."""

import re
from textwrap import dedent

import pytest

from bitexact_cli.lint.source import lint_source

IMPORTS = """\
import asyncio, contextvars, functools, io, logging, multiprocessing, os, random, secrets, sys
import threading, time, urllib.request, uuid
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import date, datetime, timedelta
from pathlib import Path
import aiohttp, bitexact, httpx, openai, requests
"""

SAMPLES = {
    "a plain script": """
        time.time()  #! clock
        now = time.time()  #! clock
        print(time.time())  #! clock
        random.random()  #! random
        uuid.uuid4()  #! id
        requests.get("http://127.0.0.1/")  #! network
        open(path).read()  #! file
        pool.submit(fn)  #! pool
    """,
    "import aliases": """
        from datetime import datetime as dt
        import datetime as calendar
        import numpy as np
        from numpy.random import rand
        from uuid import uuid4 as fresh
        from concurrent.futures.thread import ThreadPoolExecutor as Workers
        from random import *
        try:
            import httpx2 as web
        except ImportError:
            web = None
        dt.now()  #! clock
        calendar.date.today()  #! clock
        np.random.normal()  #! random
        rand(3)  #! random
        fresh()  #! id
        Workers().submit(fn)  #! pool
        choice(options)  #! random
        web.post(url)  #! network
        clock = time.time
        clock()  #! clock
    """,
    "shadowed names": """
        from .compat import uuid
        from shop import random
        uuid.uuid4()
        random.choice(x)
        def handle(requests, open):
            requests.get("first")
            open("door")
            time = Timetable()
            time.time()
        [secrets.choice(x) for secrets in vaults]
        secrets.choice(x)  #! random
        class Door:
            def open(self): ...
            def read(self):
                return open(self.path)  #! file
        requests.get(url)  #! network
        requests = {}
        requests.get(url)
    """,
    "clocks": """
        ask(date.today())  #! clock
        ask(time.strftime("%F"))  #! clock
        ask(time.strftime("%F", moment), time.gmtime(0), datetime.fromtimestamp(0))
        ask(datetime.now() - timedelta(days=30))  #! clock
        ask((datetime.now() - loan.start_date).days)  #! clock
        ask(f"{time.monotonic()}")  #! clock
        time.perf_counter()  #! clock
        if datetime.now().hour > 17:  #! clock
            time.sleep(1)
        def both():
            began = time.time()  #! clock
            ask(began)
            return time.time() - began
    """,
    "durations and logs": """
        log = logging.getLogger(__name__)
        def timed():
            t = time.time()
            work()
            done = time.time()
            print(f"took {done - t:.1f}s")
        def since(started):
            return time.time() - started
        def wait():
            deadline = datetime.now() + timedelta(seconds=5)
            while datetime.now() < deadline:
                time.sleep(0.1 + random.random())
        def logged(self):
            stamp = datetime.now().isoformat()
            log.info("at %s", stamp, extra={"id": str(uuid.uuid4())})
            self._logger.debug(f"{time.time()}")
            print(time.ctime(), file=sys.stderr)
            return Span(time.monotonic())
        def shown(state):
            return f"{time.monotonic() - state.received}"
        class Timer:
            used: float = field(default_factory=time.monotonic)
            def __enter__(self):
                self.t = time.time()
            def __exit__(self, *error):
                self.took = time.time() - self.t
    """,
    "what opens a run": """
        with bitexact.run(f"loan-{uuid.uuid4().hex}", input={"now": time.time()}) as run:
            ask(run.input)
    """,
    "generators": """
        import numpy as np
        seeded = random.Random(7)
        loose = random.Random()
        late = random.Random()
        late.seed(7)
        ask(seeded.random(), late.random(), np.random.default_rng(seed=7).integers(9))
        loose.shuffle(cards)  #! random
        random.Random(None).random()  #! random
        random.SystemRandom(7).random()  #! random
        np.random.default_rng().integers(9)  #! random
        np.random.Generator(np.random.PCG64()).random()  #! random
        np.random.Generator(np.random.PCG64(7)).random()
        ask(os.urandom(8))  #! random
        def given(rng: random.Random):
            return rng.random()
        def repeatable():
            ask(random.random())  #! random
            random.seed(7)
            ask(random.random())
    """,
    "ids": """
        ask(uuid.uuid3(space, name), uuid.uuid5(space, name), uuid.UUID(text))
        ask(uuid.uuid1())  #! id
        class Message:
            id: str = field(default_factory=uuid.uuid4)  #! id
            at: datetime = field(default_factory=lambda: datetime.now())  #! clock
            parts: list = field(default_factory=list)
    """,
    "network": """
        session = requests.Session()
        session.headers.get("accept")
        session.post(url)  #! network
        urllib.request.urlopen(url)  #! network
        async def fetch(given: httpx.AsyncClient | None):
            await given.get(url)  #! network
            async with aiohttp.ClientSession() as web:
                await web.get(url)  #! network
            await asyncio.to_thread(requests.get, url)  #! network
        class Bureau:
            def score(self):
                return self.web.get(self.base_url)  #! network
            def __init__(self):
                self.web = httpx.Client()
            def close(self):
                self.web = None
    """,
    "model calls": """
        openai.OpenAI().chat.completions.create(model="m", messages=[])
        with bitexact.run("r") as current:
            address = f"{current.base_url}/v1/responses"
            requests.post(address, json={})
            requests.request("POST", current.base_url + "/v1/messages")
            urllib.request.urlopen(urllib.request.Request(address))
            with httpx.Client(base_url=current.base_url) as client:
                client.post("/v1/messages")
            requests.post(elsewhere, json={"relay": current.base_url})  #! network
        def ask(run):
            return httpx.post(url=run.base_url)
    """,
    "files": """
        import pandas as pd
        open(name, "w"), open(name, mode="ab"), open(name, "w+"), open(name, mode)
        open(name, "r+b")  #! file
        open(name, encoding="utf-8")  #! file
        notes = Path.home() / "notes"
        notes.write_text("x"), notes.open("a"), notes.mkdir()
        notes.with_suffix(".md").open()  #! file
        for note in notes.glob("*"):  #! file
            note.open("rb")  #! file
        def load(path):
            return path.read_text()  #! file
        pd.read_csv(name)  #! file
        pd.read_csv(io.StringIO(text)), tarfile.open(fileobj=io.BytesIO(data))
        with open(name) as table:  #! file
            pd.read_csv(table)
    """,
    "pools and threads": """
        with ThreadPoolExecutor() as workers:
            workers.submit(fn, 1)  #! pool
            workers.map(fn, items)  #! pool
            workers.submit(lambda: bitexact.propagate(fn)(1))  #! pool
        multiprocessing.get_context("spawn").Pool().starmap(fn, items)  #! pool
        threading.Thread(target=fn).start()  #! pool
        threading.Timer(1, fn)  #! pool
        def fan_out(executor, form, given: ProcessPoolExecutor):
            executor.submit(fn)  #! pool
            given.submit(fn)  #! pool
            form.submit(fn)
        class Mine(ThreadPoolExecutor): ...
        Mine().submit(fn, **options)  #! pool
        class Worker(threading.Thread):
            def run(self): fn()
        Worker().start()  #! pool
    """,
    "work that has its run": """
        from bitexact import propagate as carry
        pool = ThreadPoolExecutor()
        carried = carry(fn)
        pool.submit(bitexact.propagate(fn), 1)
        pool.map(carried, items)
        pool.submit(functools.partial(carried, 1))
        pool.submit(lambda: carried(1))
        pool.submit(contextvars.copy_context().run, fn)
        threading.Thread(target=carried)
        for each in [carry(tool) for tool in tools]:
            pool.submit(each)
        class Worker(threading.Thread):
            def __init__(self): self.work = carry(fn)
            def run(self): self.work()
        Worker().start()
        @carry
        def decorated(): ...
        pool.submit(decorated)
        def joins(ref):
            with bitexact.join(ref):
                fn()
        pool.submit(joins, ref)
        async def main(loop):
            await asyncio.to_thread(fn)
            await loop.run_in_executor(pool, fn)
            await asyncio.create_task(fn())
    """,
    "recorded tools": """
        import bitexact as bx
        from bitexact import record_tool as recorded
        from bitexact.adapters import record_tools
        @bx.record_tool
        def plain():
            def nested():
                return time.time()
            return nested(), pool.submit(fn), [uuid.uuid4() for _ in "ab"]
        @tool
        @recorded(name="other")
        async def named(at=time.time()):  #! clock
            return requests.get(url)
        def wrapped(): return random.random()
        def renamed(): return random.random()
        def listed(): return random.random()
        def built(): return random.random()
        def looped(): return random.random()
        def forgotten(): return random.random()  #! random
        wrapped = recorded(wrapped)
        recorded(name="x")(renamed)
        tools = [listed, Tool(name="built", func=built)]
        def appended(): return random.random()
        def added(): return random.random()
        tools.append(appended)
        tools += [added]
        record_tools(tools)
        [recorded(each) for each in (looped,)]
        now = recorded(lambda: time.time())
        now(forgotten)
        ask(recorded(time.time)())
        plain(time.time())  #! clock
        class Desk:
            def look(self): return open(name)
        recorded(Desk().look)
    """,
    "helpers of tools": """
        def _deep(n): return _deep(n - 1) if n else time.time()
        def _only_tools(): return _deep(3)
        def _shared(): return _under_shared()
        def _under_shared(): return time.time()  #! clock
        def _unused(): return time.time()  #! clock
        def public(): return time.time()  #! clock
        @bitexact.record_tool
        def tool():
            return _only_tools(), _shared(), public()
        _shared()
        class Bureau:
            def _fetch(self): return requests.get(url)
            @bitexact.record_tool
            def score(self): return self._fetch()
    """,
    "checks, which run again": """
        def _hour(): return datetime.now().hour  #! clock
        @bitexact.record_check("office hours")
        def check():
            return _hour() < 17 and random.random() < 0.5  #! random
    """,
    "a decorator that only shares the name": """
        def record_tool(function): return function
        @record_tool
        def tool(): return time.time()  #! clock
    """,
}


def found_in(text):
    return [(finding.line, finding.rule) for finding in lint_source(text.encode())]


@pytest.mark.parametrize("sample", SAMPLES)
def test_exactly_the_marked_lines_are_flagged(sample):
    text = IMPORTS + dedent(SAMPLES[sample])
    lines = text.split("\n")
    marked = [(line, rule) for line in lines for rule in re.findall(r"#! (\w+)", line)]

    assert [(lines[number - 1], rule) for number, rule in found_in(text)] == marked


@pytest.mark.parametrize(
    ("comment", "left"),
    [
        ("# bitexact: ignore", []),
        ("#BitExact:IGNORE", []),
        ("# noqa: E501  # bitexact : ignore - only a label", []),
        ("# bitexact: ignore[clock]", ["id"]),
        ("# bitexact: ignore [ Clock , ID ] shown, never sent", []),
        ("# bitexact: ignore[clokc]", ["clock", "id"]),
        ("# bitexact: ignored", ["clock", "id"]),
        (", '# bitexact: ignore'", ["clock", "id"]),
    ],
)
def test_an_ignore_comment_covers_the_rules_it_names_on_its_own_line(comment, left):
    text = f"ask(time.time(), uuid.uuid4()) {comment}\nopen(name)\n"

    assert found_in(text) == [*((1, rule) for rule in left), (2, "file")]


@pytest.mark.parametrize("line", range(5))
def test_an_ignore_comment_counts_on_any_line_of_the_call_and_no_other(line):
    lines = ["pass", "requests.get(", "    url,", ")", "pass"]
    lines[line] += "  # bitexact: ignore"

    assert found_in("\n".join(lines)) == ([] if line in (1, 2, 3) else [(2, "network")])


@pytest.mark.parametrize(
    ("comment", "left"),
    [
        ("# bitexact: ignore-file", []),
        ("# bitexact: ignore-file[file]", [(1, "clock")]),
        ("# bitexact: ignore file is ours", [(1, "clock"), (2, "file")]),
    ],
)
def test_ignore_file_covers_every_line(comment, left):
    assert found_in(f"time.time()\nopen(name)\n{comment}\n") == left


@pytest.mark.parametrize(
    "text",
    [
        "x = " + " + ".join(["a"] * 900),
        "x = a" + ".b()" * 400,
        "".join(f"v{n + 1} = v{n}.next()\n" for n in range(3000)),
        "def f():\n    a = b\n    b = a\n    a.get(b)\n    bitexact.record_tool(a)",
        "class A(A): ...\nclass A(A): ...\nA().submit(f)",
        "def f():\n    global g\n    g += 1\n    g()",
    ],
    ids=["long sum", "long chain", "many steps", "circular", "own base", "never bound"],
)
def test_tangled_code_does_not_hide_a_finding(text):
    assert [rule for _, rule in found_in(f"{text}\nuuid.uuid4()\n")] == ["id"]
