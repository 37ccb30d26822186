"""What is learned as an application model comes back equal, while matching ignores letter case."""

import datetime as dt
import enum
from collections.abc import Sequence
from decimal import Decimal
from typing import Annotated
from zoneinfo import ZoneInfo

import pytest
from pydantic import AwareDatetime, BaseModel, Field, HttpUrl, create_model

import cbrkit

type Maybe[T] = T | None


class Flag(enum.Enum):
    force = "-D"
    safe = "-d"


class Command(BaseModel):
    text: str


BERLIN_TIME = dt.datetime(2024, 7, 1, 14, 30, 0, 123456, ZoneInfo("Europe/Berlin"))
VALUE_PAIRS = [
    (str, "git branch -D", "git branch -d"),
    (str, "make", "  make\n"),
    (str, "make", ""),
    (Annotated[str, {"type": "string"}], "Ab", "aB"),
    (Annotated[str, {"type": "text"}], "no power", "no power\n"),
    (Maybe[str], "Ab", "aB"),
    (Flag, Flag.force, Flag.safe),
    (HttpUrl, HttpUrl("https://a.example/B"), HttpUrl("https://a.example/b")),
    (set[str], {"a", "B"}, {"A", "a", "b"}),
    (list[str], ["-D", "x"], ["-d", "X"]),
    (Sequence[str], ["-D"], ["-d"]),
    (Command, Command(text="LS"), Command(text="ls")),
    (Decimal, Decimal("0.1"), Decimal("12345678901234567.89")),
    (Annotated[Decimal, Field(decimal_places=18)], Decimal("0.1"), Decimal("0.123456789012345678")),
    (dt.datetime, dt.datetime(2024, 1, 1), BERLIN_TIME),
    (dt.datetime, dt.datetime.min, dt.datetime.max),
    (AwareDatetime, BERLIN_TIME, dt.datetime(9999, 12, 31, 23, 59, 59, tzinfo=dt.UTC)),
]


@pytest.mark.parametrize(("annotation", "first", "second"), VALUE_PAIRS)
def test_learned_solutions_come_back_equal(annotation, first, second, tmp_path):
    model = create_model("Solution", value=annotation)
    config = {"problem": {"x": "number"}, "solution": model, "store": tmp_path / "store.sqlite"}
    expected = [model(value=first), model(value=second)]
    engine = cbrkit.load(config)
    for x, solution in enumerate(expected):
        engine.learn({"x": x}, solution)
    for reader in (engine, cbrkit.load(config)):
        assert [reader.solve({"x": x}).solution for x in (0, 1)] == expected
        assert [answer.solution for answer in reader.solve_many({"x": [0, 1]})] == expected


@pytest.mark.parametrize(("annotation", "first", "second"), VALUE_PAIRS)
def test_source_problems_come_back_equal(annotation, first, second):
    model = create_model("Problem", value=annotation)
    expected = [model(value=first), model(value=second)] * 5
    assert [case.problem for case in cbrkit.load({"problem": model}, cases=expected).cases.values()] == expected


class Ticket(BaseModel):
    product: str
    tags: set[str]
    steps: list[str]


TICKETS = [
    Ticket(product="Pump", tags={"Leak", "leak"}, steps=["Open"]),
    Ticket(product="PUMP", tags={"LEAK"}, steps=["OPEN"]),
    Ticket(product="valve", tags={"noise"}, steps=["close"]),
]


def test_similarity_ignores_letter_case():
    engine = cbrkit.load({"problem": Ticket}, cases=TICKETS)
    query = {"product": "pump", "tags": ["leak"], "steps": ["open"]}
    assert [match.similarity for match in engine.retrieve(query)] == [1, 1, 0]
    assert engine.retrieve_many([query] * 10, k=3).distances.tolist() == [[0, 0, 1]] * 10


@pytest.mark.parametrize("where", [{"product": "pump"}, {"tags": {"contains": "lEAk"}}])
def test_filters_ignore_letter_case(where):
    engine = cbrkit.load({"problem": Ticket}, cases=TICKETS)
    assert [match.case.id for match in engine.retrieve({"product": "valve"}, where=where)] == ["1", "2"]


def test_another_spelling_of_a_label_is_not_reported_as_new():
    engine = cbrkit.load({"problem": Command, "solution": {"y": "number"}}, cases=[{"text": "LS", "y": 1}])
    assert not [notice for notice in engine.solve({"text": "ls"}).notices if "is new" in notice]


def test_query_of_an_answer_is_learned_verbatim():
    model = create_model("Problem", text=str, seen=dt.datetime)
    engine = cbrkit.load({"problem": model, "solution": {"y": "number"}})
    engine.learn(model(text="LS", seen=dt.datetime(2020, 1, 1)), {"y": 1})
    problem = model(text="ls", seen=BERLIN_TIME)
    engine.learn(engine.solve(problem), {"y": 2}, id="new")
    assert engine.cases["new"].problem == problem


def test_csv_padding_is_not_part_of_a_value(tmp_path):
    (tmp_path / "cases.csv").write_text("x,text\n1, Ls \n")
    engine = cbrkit.load({"problem": {"x": "number"}, "solution": Command}, cases=tmp_path / "cases.csv")
    assert engine.solve({"x": 1}).solution == Command(text="Ls")


def test_decimal_that_would_overwrite_another_is_refused():
    engine = cbrkit.load({"problem": create_model("Problem", amount=Decimal)})
    engine.learn({"amount": "12345678901234567.89"})
    with pytest.raises(cbrkit.DataError, match="indistinguishable"):
        engine.learn({"amount": "12345678901234567.88"})
