"""Results and errors come back as the types that the agent got, and a pack chooses no others."""

import collections
import datetime as dt
import enum
import json
import multiprocessing
import pathlib
import sys
import uuid
import zoneinfo
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple, TypedDict

import httpx
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bitexact
from bitexact._replay.rebuild import NotRebuilt, rebuild
from bitexact._type_marks import mark_of
from bitexact._values import encode


class Band(enum.Enum):
    GOOD = 1


class Colour(str, enum.Enum):  # noqa: UP042
    RED = "red"


class Rights(enum.Flag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: int
    y: Decimal


@dataclass(frozen=True)
class Address:
    city: str
    lines: tuple[str, ...] = ()


@dataclass
class Applicant:
    home: "Address"
    band: Band
    born: dt.date
    token: str = field(default="unset", repr=False)

    def __post_init__(self):
        self.initial = self.home.city[0]


class Loan(pydantic.BaseModel):
    amount: Decimal = pydantic.Field(alias="Amount")
    applicants: list[Address]
    due: dt.datetime

    @pydantic.field_validator("amount")
    @classmethod
    def with_fee(cls, amount):
        return amount + 1


class Site(pydantic.BaseModel):
    note: str | None = None
    url: pydantic.HttpUrl


class Scores(pydantic.RootModel[list[Point]]):
    pass


class Offer(TypedDict):
    where: Address


class Ledger(collections.UserDict):
    pass


class Declined(Exception):
    def __init__(self, code, reason):
        super().__init__(f"{code}: {reason}")


class Overdrawn(Exception):
    def __init__(self, amount):
        self.amount = amount

    def __str__(self):
        return f"overdrawn by {self.amount}"


def calling(function):
    tool = bitexact.record_tool(function)
    return lambda run: tool()


def returning(value, annotation=Any):
    def tool():
        return value

    tool.__annotations__["return"] = annotation
    return calling(tool)


HOME = Address("Ghent", ("1 Quay",))


@pytest.mark.parametrize(
    ("value", "annotation"),
    [
        (None, Any),
        ({"b": [1, 2.0, True], "a": "é\ud800"}, Any),
        ({"pair": (1, (2, [3])), "ids": {3, 1}, "frozen": frozenset({(1, 2)})}, Any),
        ([b"\xff\x00", bytearray(b"a"), float("inf"), 10**5000], Any),
        ({"$repr": "mine"}, Any),
        ({1: (2,), (3, 4): Decimal("1.10"), None: {"a": b"x"}}, Any),
        ([Decimal("0.10"), Fraction(1, 3), uuid.UUID(int=7), pathlib.Path("/a b"), 1 + 2j], Any),
        ([dt.date(2026, 1, 2), dt.time(3, 4), dt.timedelta(days=-1, seconds=5), range(3)], Any),
        (dt.datetime(2026, 1, 2, tzinfo=dt.UTC), Any),
        (dt.datetime(2026, 1, 2, tzinfo=dt.timezone(dt.timedelta(hours=2))), Any),
        (dt.datetime(2026, 1, 2, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo")), Any),
        ([collections.deque([1]), collections.OrderedDict(a=1), collections.Counter("aab")], Any),
        (Band.GOOD, Band),
        ({Colour.RED: Rights.READ | Rights.WRITE}, dict[Colour, Rights]),
        ({Band.GOOD: "<Band.BAD: 2>"}, dict[Band, str]),
        (Site(url="https://example.com/a"), Site),
        (Point(1, Decimal(2)), Point | None),
        (Applicant(HOME, Band.GOOD, dt.date(1990, 1, 1)), "Applicant"),
        ({"where": HOME}, Offer),
        ({HOME, Address("Oslo")}, set[Address]),
        (Scores([Point(1, Decimal(2))]), Scores),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_result_comes_back_as_it_was(studio, value, annotation):
    _, again = studio.twice(returning(value, annotation))

    assert again.result == value
    assert (encode(again.result), mark_of(again.result)) == (encode(value), mark_of(value))


def test_a_model_is_not_validated_twice_and_a_dataclass_keeps_what_it_derives(studio):
    loan = Loan(Amount=Decimal(5), applicants=[HOME], due="2026-01-02T03:04:05Z")
    applicant = Applicant(HOME, Band.GOOD, dt.date(1990, 1, 1), "secret")

    _, again = studio.twice(returning((loan, applicant), tuple[Loan, Applicant]))

    assert again.result[0] == loan
    assert (again.result[1].initial, again.result[1].token) == ("G", "unset")


def test_a_subclass_of_what_is_annotated_is_rebuilt(studio):
    @dataclass(frozen=True)
    class Flat(Address):
        floor: int = 3

    _, again = studio.twice(returning(Flat("Oslo"), Address))

    assert again.result == Flat("Oslo")


json_like = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
    | st.binary() | st.decimals(allow_nan=False) | st.dates(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner)
    | st.dictionaries(st.text("$a1", max_size=3) | st.integers(), inner),
    max_leaves=12,
)  # fmt: skip


@given(json_like)
def test_what_the_allow_list_covers_survives_the_record(value):
    mark = json.loads(json.dumps(mark_of(value)))

    assert repr(rebuild(json.loads(encode(value)), mark, {})) == repr(value)


@pytest.mark.parametrize(
    ("value", "annotation", "why"),
    [
        (HOME, Any, "type Address, which no annotation of the tool names"),
        (Scores([]), pydantic.BaseModel, "type Scores, which no annotation"),
        (Ledger(), Iterable[str], "type Ledger, which no annotation"),
        ([object()], Any, "of which only a description was recorded"),
        (iter([1]), Any, "of which only a description was recorded"),
    ],
)
def test_a_result_that_cannot_be_rebuilt_is_refused_with_its_step(studio, value, annotation, why):
    studio.record(returning(value, annotation))

    again = studio.replay(returning(value, annotation))

    assert isinstance(again.error, bitexact.ReplayError)
    assert again.outcome.status == "not_replayable"
    assert str(again.findings[0]).startswith("step 1: tool tool cannot be served")
    assert why in str(again.findings[0])


@pytest.mark.parametrize(
    ("plain", "mark"),
    [
        ({"$repr": "__import__('this')"}, "Decimal"),
        ({"$repr": "open('x', 'w')"}, None),
        ({"$repr": "datetime.datetime.now()"}, "datetime"),
        ({"$repr": "Fraction('1e999999999')"}, "Fraction"),
        ({"$repr": "zoneinfo.ZoneInfo(key='../x')"}, "ZoneInfo"),
        ({"$repr": "9**9**9**9"}, "int"),
        ({"$repr": "(" * 500}, None),
        (["true"], "Popen"),
        ({"args": "true"}, "this.Zen"),
        (10**12, "bytes"),
        ([1], ["list", 7]),
        ({"city": "x", "__class__": 1}, "Address"),
    ],
)
def test_a_pack_cannot_name_anything_else(plain, mark):
    with pytest.raises(NotRebuilt):
        rebuild(plain, mark, {"Address": Address})
    assert "this" not in sys.modules


def raising(error):
    def tool():
        raise error

    return calling(tool)


@pytest.mark.parametrize(
    "error",
    [
        ValueError("no such applicant"),
        RuntimeError(),
        KeyError("ssn"),
        FileNotFoundError(2, "No such file or directory", "a.csv"),
        TimeoutError("slow"),
        multiprocessing.TimeoutError("not the built-in one"),
        SystemExit(3),
        Declined(51, "insufficient funds"),
        httpx.ConnectError("refused"),
        json.JSONDecodeError("Expecting value", "", 0),
    ],
    ids=repr,
)
def test_an_error_is_raised_again_as_its_own_type(studio, error):
    _, again = studio.twice(raising(error))

    assert again.error is not error
    assert (type(again.error), repr(again.error)) == (type(error), repr(error))
    assert str(again.error) == str(error)


@pytest.mark.parametrize(
    "error", [Overdrawn(5), UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad")], ids=repr
)
def test_an_error_that_makes_its_own_message_is_still_caught_as_its_type(studio, error):
    _, again = studio.twice(raising(error))

    assert isinstance(again.error, type(error))
    assert (type(again.error).__name__, str(again.error)) == (type(error).__name__, str(error))


@pytest.mark.parametrize("name", ["GeneratorExit", "print", "this.Zen", "Band"])
def test_any_other_name_gives_a_plain_exception_of_that_name(studio, name):
    studio.record(raising(ValueError("x")))
    studio.events[1]["fields"]["error"]["type"] = name

    error = studio.replay(raising(ValueError("x"))).error

    assert (type(error).__name__, type(error).__bases__, str(error)) == (name, (Exception,), "x")


def test_an_error_is_found_in_a_module_that_the_tool_never_names(studio):
    def tool():
        raise getattr(__import__("zipfile"), "BadZip" + "File")("torn")

    assert type(studio.twice(calling(tool))[1].error) is sys.modules["zipfile"].BadZipFile


def test_an_error_that_cannot_be_made_keeps_its_nearest_base_and_is_noted(studio):
    _, again = studio.twice(calling(lambda: Site(url=7)))

    assert (isinstance(again.error, ValueError), type(again.error).__name__) == (
        True,
        "ValidationError",
    )
    assert "stand-in for ValidationError" in again.outcome.notes[0]


def test_an_errors_module_is_never_imported(studio):
    studio.record(raising(Declined(1, "no")))
    studio.events[1]["meta"]["error_classes"] = ["this:Declined", "os:system", "builtins:KeyError"]

    assert type(studio.replay(raising(Declined(1, "no"))).error).__bases__ == (KeyError,)
    assert "this" not in sys.modules


def test_the_input_is_the_recorded_one_and_so_is_the_id(studio):
    studio.record(lambda run: None, input=Address("Oslo", ("a",)))

    def agent(run):
        return run.id, run.input, run.recording_state

    typed = studio.replay(agent, run_id="another", input=HOME)
    bare = studio.replay(agent)

    assert typed.result == ("r", Address("Oslo", ("a",)), "replaying")
    assert bare.result[1] == {"city": "Oslo", "lines": ["a"]}


def test_without_a_recorded_input_the_given_one_stands(studio):
    studio.record(lambda run: None)

    assert studio.replay(lambda run: run.input, input=7).result == 7
