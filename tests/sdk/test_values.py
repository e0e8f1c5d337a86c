import argparse
import collections
import contextlib
import dataclasses
import datetime
import decimal
import enum
import functools
import json
import os
import sqlite3
import struct
import types
import uuid

import pydantic
import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from bitexact._canonical import NotJson, canonical, canonical_sha256
from bitexact._values import UNMEASURED, encode
from tests.support.vectors import protocol_vectors, public_vectors

VECTORS = protocol_vectors()
SECRET = "hunter2-4f9a1c"

json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**53) + 1, 2**53 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.just("$repr"), inner),
    max_leaves=12,
)


def recorded(value):
    return json.loads(encode(value))


def without_literals(value):
    if isinstance(value, dict):
        members = value["$literal"] if list(value) == ["$literal"] else value
        return {name: without_literals(member) for name, member in members.items()}
    return [without_literals(item) for item in value] if isinstance(value, list) else value


def depth(value):
    if not isinstance(value, (dict, list)):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


@pytest.mark.slow
@given(json_values)
def test_what_json_can_hold_comes_back_exactly(value):
    assert repr(without_literals(recorded(value))) == repr(value)


@pytest.mark.parametrize("case", VECTORS["values"], ids=lambda case: case["name"])
def test_values_are_written_as_the_vectors_say(case):
    readers = {
        "json": lambda value: value,
        "bytes": bytes.fromhex,
        "float": float,
        "utf16": lambda units: "".join(map(chr, units)),
    }
    (value,) = [read(case[kind]) for kind, read in readers.items() if kind in case]

    assert encode(value) == case["text"].encode()


class Colour(enum.Enum):
    RED = 1


class Grade(str, enum.Enum):
    GOOD = "good"


@dataclasses.dataclass
class Loan:
    amount: int
    terms: tuple = ()
    api_key: str = dataclasses.field(default=SECRET, repr=False)


class Applicant(pydantic.BaseModel, extra="allow"):
    name: str
    password: pydantic.SecretStr = pydantic.SecretStr(SECRET)
    _session: str = SECRET


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ((1, {3, 2}, frozenset("a"), collections.deque([4])), [1, [2, 3], ["a"], [4]]),
        (collections.namedtuple("Point", "x y")(1, 2), [1, 2]),
        (bytearray(b"\xff"), {"$base64": "/w=="}),
        ([10**100, float("inf")], [10**100, {"$float": "inf"}]),
        pytest.param(1 << 20000, {"$repr": "0x1" + "0" * 5000}, id="huge"),
        ({1: "a", (2, 3): {None: 1}}, {"$repr": "{1: 'a', [2, 3]: {None: 1}}"}),
        ({Grade.GOOD: Grade.GOOD}, {"good": "good"}),
        (Colour.RED, {"$repr": "<Colour.RED: 1>"}),
        (decimal.Decimal("1.10"), {"$repr": "Decimal('1.10')"}),
        (datetime.date(2026, 1, 2), {"$repr": "datetime.date(2026, 1, 2)"}),
        (uuid.UUID(int=1), {"$repr": "UUID('00000000-0000-0000-0000-000000000001')"}),
        (Loan(5, (1,)), {"amount": 5, "terms": [1], "api_key": {"$repr": "<hidden>"}}),
        (pydantic.RootModel[list[int]]([1]), [1]),
        (
            Applicant(name="A", age=3),
            {"name": "A", "password": {"$repr": "<pydantic.types.SecretStr>"}, "age": 3},
        ),
    ],
)
def test_other_values_are_arrays_objects_or_tagged(value, expected):
    assert recorded(value) == expected


@pytest.mark.parametrize("plain", [{"a": 1}, [1], "a", 1, 1.5])
def test_no_code_of_a_builtins_subclass_runs(plain):
    names = ["__iter__", "__len__", "__repr__", "__str__", "__getitem__", "items", "keys", "copy"]
    hostile = type("Hostile", (type(plain),), dict.fromkeys(names, lambda *_: 1 / 0))

    assert recorded(hostile(plain)) == plain


def client_shown_as(show):
    class Client:
        __repr__ = show

        def __init__(self):
            self.api_key = SECRET

        def method(self): ...

    return Client()


@pytest.mark.parametrize(
    "holder",
    [
        client_shown_as(object.__repr__),
        client_shown_as(lambda self: f"Client({vars(self)})"),
        client_shown_as(lambda self: f"Client({self.api_key})"),
        client_shown_as(lambda self: f"Client({self.api_key})").method,
        client_shown_as(lambda self: f"Engine(postgresql://app:{SECRET[:8]}@db)"),
        client_shown_as(lambda self: 1 / 0),
        client_shown_as(lambda self: repr(self)),
        types.SimpleNamespace(held=SECRET),
        argparse.Namespace(held=SECRET),
        functools.partial(print, SECRET),
        {1: types.SimpleNamespace(held=SECRET)},
    ],
    ids=lambda holder: type(holder).__name__,
)
def test_an_unknown_object_does_not_give_away_what_it_holds(holder):
    assert list(recorded(holder)) == ["$repr"]
    assert b"hunter2" not in encode(holder)


def test_the_environment_is_only_named():
    assert recorded(os.environ) == {"$repr": "<os._Environ>"}


def test_a_harmless_repr_is_kept():
    assert recorded(client_shown_as(lambda _: "Book(author=Ada)")) == {"$repr": "Book(author=Ada)"}


def test_a_cycle_is_marked_and_a_shared_value_is_not():
    shared = [1]
    loop = {"a": shared, "b": shared}
    loop["self"] = loop

    assert recorded(loop) == {"a": [1], "b": [1], "self": {"$repr": "<cycle>"}}


@pytest.mark.parametrize("levels", [198, 199, 200, 201, 5000])
@pytest.mark.parametrize("nest", [lambda v: [v], lambda v: {"$a": v}, lambda v: {1: v}])
def test_no_value_nests_deeper_than_200(nest, levels):
    value = b"a tag takes a level too"
    for _ in range(levels):
        value = nest(value)

    assert depth(recorded(value)) <= 200


def test_a_value_that_would_not_fit_in_memory_is_not_written_out():
    assert encode(["x" * 2**20] * 2**20) == UNMEASURED


@given(json_values)
def test_canonical_json_agrees_with_an_independent_implementation(value):
    assert canonical(value) == rfc8785.dumps(value)


@pytest.mark.parametrize("case", VECTORS["input_sha256"])
def test_input_digests_are_those_of_the_vectors(case):
    assert canonical(case["input"]).decode() == case["canonical"]
    assert canonical_sha256(case["input"]) == case["sha256"]


@pytest.mark.parametrize("value", [float("nan"), 2**53, {1: 2}, b"", "\ud800", {"\ud800": 1}, {1}])
def test_what_has_no_canonical_form_is_refused(value):
    with pytest.raises(NotJson):
        canonical(value)


def test_canonical_json_passes_the_public_vectors():
    folder = public_vectors("jcs")
    documents = list((folder / "input").glob("*.json"))
    numbers = (folder / "es6-numbers-10k.txt").read_text().split()

    assert documents
    for path in documents:
        expected = (folder / "output" / path.name).read_bytes()
        assert canonical(json.loads(path.read_bytes())) == expected
    for bits, expected in (line.split(",") for line in numbers):
        assert canonical(struct.unpack(">d", bytes.fromhex(bits.zfill(16)))[0]).decode() == expected


@pytest.mark.parametrize(
    "mapping",
    [
        collections.UserDict(a=1, b=[2]),
        collections.ChainMap({"a": 1}, collections.UserDict(a=0, b=[2])),
        types.MappingProxyType({"a": 1, "b": [2]}),
    ],
)
def test_a_mapping_in_memory_is_an_object(mapping):
    assert recorded(mapping) == {"a": 1, "b": [2]}


def test_a_lazy_mapping_or_the_environment_is_not_walked_behind_another():
    class Lazy(collections.UserDict):
        def __getitem__(self, name):
            pytest.fail("it was read")

    class Settings:
        held = SECRET

    for inner in (os.environ, Lazy(held=SECRET), vars(Settings)):
        for outer in (inner, collections.ChainMap({}, inner), types.MappingProxyType(inner)):
            assert recorded(outer)["$repr"].endswith(f"{type(outer).__name__}>")


ROWS = [
    ("select 7 as id, 'Ada' as name", {"id": 7, "name": "Ada"}),
    ("select 7 as id, 8 as id", [["id", 7], ["id", 8]]),
]


@pytest.mark.parametrize(("query", "expected"), ROWS)
def test_a_sqlite_row_is_recorded_by_column(query, expected):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        assert recorded(database.execute(query).fetchone()) == expected


@pytest.mark.parametrize(("query", "expected"), ROWS)
def test_a_sqlalchemy_row_is_recorded_by_column(query, expected):
    sqlalchemy = pytest.importorskip("sqlalchemy")
    with sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool).connect() as database:
        row = database.execute(sqlalchemy.text(query)).one()

    assert recorded(row) == recorded(row._mapping) == expected


@pytest.mark.parametrize(
    ("text", "is_kept"),
    [
        ("Row(sort_key=3, amount=500)", True),
        ("Row(partitionKey='eu', keyword='loan')", True),
        ("Usage(max_tokens=500, api_key=None)", True),
        ("Client(key='hunter2')", False),
        ("Client(sort_key=3, stripe_key='hunter2')", False),
        ("Client(api_key=4111111111111111)", False),
        ("Client(token=12ab34)", False),
        ("Card(password=1234)", False),
    ],
)
def test_only_a_key_that_could_be_a_credential_hides_a_repr(text, is_kept):
    assert (recorded(client_shown_as(lambda _: text)) == {"$repr": text}) is is_kept
