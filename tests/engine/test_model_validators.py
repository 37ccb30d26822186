"""A model's validators run once on every record that arrives, and a returned model is valid."""

from decimal import Decimal
from typing import Self

import pytest
from pydantic import BaseModel, Field, ValidationInfo, field_validator, model_validator

import cbrkit


class Size(BaseModel):
    millimetres: float

    @field_validator("millimetres")
    @classmethod
    def convert_centimetres(cls, centimetres: float) -> float:
        return centimetres * 10


class Part(BaseModel):
    code: str
    low: float
    high: float
    size: Size | None = None

    @field_validator("code")
    @classmethod
    def validate_code(cls, code: str) -> str:
        if not code.startswith("P-"):
            raise ValueError("code must start with P-")
        return code

    @field_validator("low", mode="before")
    @classmethod
    def remove_unit(cls, value: object) -> object:
        return value.removesuffix(" bar") if isinstance(value, str) else value

    @model_validator(mode="after")
    def validate_order(self) -> Self:
        if self.low > self.high:
            raise ValueError("low exceeds high")
        return self


class Price(BaseModel):
    cents: int

    @field_validator("cents")
    @classmethod
    def convert_euros(cls, euros: int) -> int:
        return euros * 100


CONFIG = {"problem": Part, "solution": Price}
PART = {"code": "P-1", "low": "1 bar", "high": 2, "size": {"millimetres": 3}}
INVALID_VALUES = [({"code": "17"}, "code: '17' is invalid: code must start"), ({"low": 5}, "low exceeds high")]


@pytest.fixture
def engine():
    return cbrkit.load(CONFIG, cases=[PART | {"cents": 4}])


@pytest.mark.parametrize(("values", "message"), INVALID_VALUES)
def test_invalid_record_is_refused(engine, values, message):
    with pytest.raises(cbrkit.DataError, match=message):
        engine.learn(PART | values, {"cents": 1})
    with pytest.raises(cbrkit.DataError, match=message):
        engine.correct(1, values)
    with pytest.raises(cbrkit.DataError, match=f"row 2: .*{message}"):
        cbrkit.load(CONFIG, cases=[PART, PART | values])
    with pytest.raises(cbrkit.QueryError, match=message):
        engine.solve(PART | values)
    assert list(engine.solve_many([PART, PART | values]).errors) == [1]


@pytest.mark.parametrize("part", [PART, Part(**PART), PART | {"size": Size(millimetres=3)}])
def test_value_is_converted_once(part, tmp_path):
    store = tmp_path / "store.sqlite"
    engine = cbrkit.load(CONFIG, cases=[part], store=store)
    engine.learn(part, {"cents": 4})
    engine.learn(engine.solve(part), Price(cents=4))
    engine.confirm(engine.record(engine.solve_many([part])[0]))
    engine.correct(1, {"cents": 4, "high": 2})
    cases = cbrkit.load(CONFIG, cases=[part], store=store).cases
    assert [(case.problem, case.solution) for case in cases.values()] == [(Part(**PART), Price(cents=4))] * 4


def test_file_is_converted(tmp_path):
    (tmp_path / "parts.csv").write_text("code,low,high,size.millimetres,cents\nP-1,1 bar,2,3,4\n")
    case = cbrkit.load(CONFIG, cases=tmp_path / "parts.csv").cases[1]
    assert (case.problem, case.solution) == (Part(**PART), Price(cents=4))


def test_incomplete_record_passes_through_its_field_validators(engine):
    assert engine.solve({"size": {"millimetres": 3}, "low": "1 bar"}).query == {"low": 1, "size.millimetres": 30}
    with pytest.raises(cbrkit.DataError, match="code must start"):
        engine.learn({"code": "17"}, {"cents": 1})


def test_validator_that_reads_an_absent_field_is_skipped():
    class Span(BaseModel):
        low: float
        high: float

        @field_validator("high")
        @classmethod
        def validate_high(cls, high: float, info: ValidationInfo) -> float:
            assert high >= info.data["low"], "high is below low"
            return high

    engine = cbrkit.load({"problem": Span}, cases=[Span(low=1, high=2)])
    assert engine.retrieve({"high": 2})[0].similarity == 1
    with pytest.raises(cbrkit.DataError, match="high is below low"):
        engine.correct(1, {"low": 3})


def test_rest_request_is_validated(engine):
    from fastapi.testclient import TestClient

    from cbrkit.server import create_app

    with TestClient(create_app(engine), base_url="http://localhost") as client:
        response = client.post("/learn", json={"problem": PART | {"code": "17"}, "solution": {"cents": 1}})
    assert "code must start with P-" in response.text


class Reserve(BaseModel):
    amount: Decimal = Field(multiple_of=50)


def test_invalid_mean_is_replaced_by_the_next_candidate():
    engine = cbrkit.load({"problem": {"x": "number"}, "solution": Reserve}, cases={"x": [0, 4], "amount": [100, 200]})
    assert [engine.solve({"x": x}).solution.amount for x in (0.3, 2, 3.7)] == [100, 150, 200]
    assert engine.solve_many({"x": [0.3, 2, 3.7]}).solutions["amount"].tolist() == [100, 150, 200]


def test_engine_abstains_if_no_stored_solution_is_valid(tmp_path):
    config = {"problem": {"x": "number"}, "store": tmp_path / "store.sqlite"}
    cbrkit.load(config | {"solution": {"amount": "number"}}).learn({"x": 1}, {"amount": 70})
    engine = cbrkit.load(config | {"solution": Reserve})
    assert "multiple of 50" in engine.solve({"x": 1}).reason
    assert not engine.solve_many({"x": [1]}).answered[0]


def test_solution_without_a_required_field_is_neither_returned_nor_learned():
    class Decision(BaseModel):
        route: str
        owner: str

    cases = [{"x": 0, "route": "pay"}, {"x": 5, "route": "deny", "owner": "ann"}]
    engine = cbrkit.load({"problem": {"x": "number"}, "solution": Decision}, cases=cases)
    assert engine.solve({"x": 1}).solution == Decision(route="deny", owner="ann")
    with pytest.raises(cbrkit.DataError, match="Decision requires owner"):
        engine.learn({"x": 1}, {"route": "pay"})
    with pytest.raises(cbrkit.DataError, match="Decision requires owner"):
        engine.learn_many([{"x": 1, "route": "pay"}])
