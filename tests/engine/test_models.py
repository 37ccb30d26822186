"""The application's own pydantic models, and nested objects."""

import datetime
import enum
import uuid
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, HttpUrl, PositiveInt, computed_field, field_validator
from pydantic.alias_generators import to_camel

import cbrkit


class Fuel(enum.Enum):
    petrol = "petrol"
    diesel = "diesel"


class Motor(BaseModel):
    fuel: Fuel
    litres: Annotated[float, {"range": [0, 4]}]


class Car(BaseModel):
    year: Annotated[int, {"weight": 2, "range": [2000, 2020]}]
    motor: Motor
    sold: datetime.date | None = None


class Valuation(BaseModel):
    verdict: Literal["buy", "skip"]
    price: Decimal = Field(alias="Price in EUR")


CASES = [
    {"year": 2010, "motor": {"fuel": "diesel", "litres": 2}, "verdict": "buy", "price": 1000},
    {"year": 2020, "motor": {"fuel": "petrol", "litres": 1}, "verdict": "skip", "price": 3000},
]
NEW_CAR = Car(year=2012, motor=Motor(fuel=Fuel.diesel, litres=3))


@pytest.fixture
def engine():
    return cbrkit.load({"cases": CASES, "problem": Car, "solution": Valuation, "retrieve": {"aggregate": "mean"}})


def test_models_go_in_and_come_out_typed(engine):
    answer = engine.solve(NEW_CAR)
    assert answer.solution == Valuation(verdict="buy", **{"Price in EUR": 1000})
    assert answer.matches[0].case.problem == Car(year=2010, motor=Motor(fuel=Fuel.diesel, litres=2))
    assert engine.solve_many([NEW_CAR, NEW_CAR])[1].solution == answer.solution


def test_the_parts_of_an_object_share_its_weight(engine):
    assert engine.retrieve(NEW_CAR)[0].distance == pytest.approx((2 * 0.1 + (0 + 0.25) / 2) / 3)
    assert engine.retrieve({"year": 2012, "motor.litres": 3})[0].distance == pytest.approx((2 * 0.1 + 0.25) / 3)
    assert engine.retrieve(NEW_CAR, weights={"motor": 8})[0].distance == pytest.approx((2 * 0.1 + 8 * 0.125) / 10)
    batch = engine.retrieve_many([NEW_CAR, {"year": 2012, "motor": {"litres": 3}}], k=1)
    assert batch.distances[:, 0] == pytest.approx([0.325 / 3, 0.45 / 3])
    assert [match.case.id for match in engine.retrieve(NEW_CAR, where={"motor": {"fuel": Fuel.petrol}})] == ["2"]


def test_a_model_is_learned_and_read_back_from_the_store(tmp_path):
    config = {"cases": CASES, "problem": Car, "solution": Valuation, "store": tmp_path / "learned.sqlite"}
    car, valuation = (
        NEW_CAR.model_copy(update={"sold": datetime.date(2024, 2, 29)}),
        Valuation(verdict="skip", **{"Price in EUR": "9.5"}),
    )
    cbrkit.load(config).learn(car, valuation, id="new")
    case = cbrkit.load(config).cases["new"]
    assert case.problem == car
    assert case.solution == valuation


def test_case_with_a_missing_value_is_still_typed(engine):
    problem = engine.learn({"motor": {"fuel": "DIESEL"}}, {"verdict": "buy", "price": 1}).case.problem
    assert type(problem) is Car
    assert problem.year is None
    assert problem.motor.fuel is Fuel.diesel
    assert problem.motor.litres is None


def test_the_models_limits_hold(engine):
    with pytest.raises(cbrkit.QueryError, match=r"motor\.fuel: unknown value 'disel'; did you mean 'diesel'"):
        engine.solve({"motor": {"fuel": "disel"}})
    with pytest.raises(cbrkit.QueryError, match="motor: got 5; give a mapping"):
        engine.solve({"motor": 5})


def test_a_field_without_an_attribute_type_is_named():
    class WithBytes(BaseModel):
        blob: bytes

    with pytest.raises(cbrkit.ConfigError, match="blob"):
        cbrkit.load({"problem": WithBytes})


class Level(enum.Enum):
    low = 1
    high = 2


class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, strict=True, frozen=True)


class Seller(Camel):
    years_active: int


class Listing(Camel):
    mile_count: float = Field(ge=0, le=10**7)
    doors: PositiveInt | None = None
    main_seller: Seller | None = None

    @field_validator("mile_count")
    @classmethod
    def convert_kilometres(cls, value):
        return value / 2


class AllFieldTypes(BaseModel):
    level: Level
    stars: Literal[1, 2, 3]
    grade: Literal["a"] | Literal["A"]
    code: int | str
    key: uuid.UUID
    link: HttpUrl
    seen: AwareDatetime
    fuels: set[Fuel]
    motors: list[Motor]
    extras: dict[str, int]
    shape: Annotated[list[float], {"type": "vector"}]
    spot: Annotated[tuple[float, float], {"type": "place"}]
    size: Annotated[Literal["S", "M"], {"type": "ordinal"}]


@pytest.mark.slow
def test_every_field_type_round_trips(tmp_path):
    simple = {
        "level": 2,
        "stars": 3,
        "grade": "A",
        "code": "x1",
        "key": uuid.UUID(int=7),
        "link": "https://a.example/b",
    }
    nested = {"fuels": ["diesel"], "motors": [NEW_CAR.motor], "extras": {"a": 1}, "shape": [1, 2], "spot": [50, 8]}
    instance = AllFieldTypes(**simple, **nested, seen="2024-01-31T14:30+01:00", size="M")
    config = {"problem": AllFieldTypes, "solution": {"price": "number"}, "store": tmp_path / "learned.sqlite"}
    cbrkit.load(config).learn(instance, {"price": 1})
    (match,) = cbrkit.load(config).retrieve(instance)
    assert match.case.problem == instance
    assert match.similarity == pytest.approx(1)


def test_validators_do_not_convert_a_value_twice_and_an_absent_object_is_none():
    engine, listing = cbrkit.load({"problem": Listing}), Listing(mileCount=100)
    assert engine.learn(listing, id=1).case.problem == listing
    assert engine.cases[1].problem == listing


def test_aliases_name_their_attributes_everywhere(tmp_path):
    (tmp_path / "cars.csv").write_text("mileCount,doors,mainSeller.yearsActive\n10,2,1\n30,4,5\n")
    engine = cbrkit.load({"problem": Listing}, cases=tmp_path / "cars.csv")
    query = {"mileCount": 15, "mainSeller": {"yearsActive": 5}}
    assert engine.retrieve(query, weights={"mileCount": 0})[0].distance == 0
    assert [match.case.id for match in engine.retrieve(query, where={"mileCount": {"lt": 10}})] == ["1"]
    assert engine.retrieve_many([query]).distances[0, 0] == engine.retrieve(query)[0].distance


def test_a_saved_config_keeps_aliases_and_bounds_and_takes_the_models_again(tmp_path):
    listing = Listing(mileCount=100, mainSeller=Seller(yearsActive=3))
    cbrkit.load({"problem": Listing}, cases=[listing], store=tmp_path / "a.sqlite").save(path := tmp_path / "a.yaml")
    assert cbrkit.load(path, models={"problem": Listing}).cases[1].problem == listing
    with pytest.raises(cbrkit.QueryError, match="mile_count: -1 is outside"):
        cbrkit.load(path).retrieve({"mileCount": -1})
    with pytest.raises(cbrkit.ConfigError, match="mile_count: Car has no such field"):
        cbrkit.load(path, models={"problem": Car})


def test_a_fields_bounds_refuse_values_but_do_not_flatten_the_measure():
    engine = cbrkit.load({"problem": Listing}, cases=[{"mile_count": 10}, {"mile_count": 30}])
    assert engine.retrieve({"mile_count": 15})[0].distance == 0.25
    with pytest.raises(cbrkit.DataError, match=r"-1 is outside the bounds \(at least 0, at most 10000000\)"):
        engine.learn({"mile_count": -1})
    with pytest.raises(cbrkit.QueryError, match=r"doors: 0 is outside the bounds \(above 0\)"):
        engine.retrieve({"doors": 0})
    with pytest.raises(cbrkit.DataError, match="outside the bounds"):
        cbrkit.load({"problem": Listing}, cases={"mile_count": [-1.0], "doors": [1], "main_seller.years_active": [1]})


def test_model_dump_is_a_query_and_mean_is_rounded_to_the_field_precision():
    class Flat(Camel):
        area: float

        @computed_field
        def is_large(self) -> bool:
            return self.area > 100

    class Rent(BaseModel):
        rent: Decimal = Field(decimal_places=2)

    engine = cbrkit.load({"problem": Flat, "solution": Rent}, cases={"area": [0, 3], "rent": [1, 2]})
    assert engine.solve(Flat(area=1).model_dump(by_alias=True)).solution == Rent(rent="1.33")


def test_a_model_that_contains_itself_is_refused():
    class Part(BaseModel):
        parent: Part | None = None

    with pytest.raises(cbrkit.ConfigError, match="contains itself"):
        cbrkit.load({"problem": Part})


def test_dotted_columns_fill_a_nested_object(tmp_path):
    (tmp_path / "cars.csv").write_text("year,motor.fuel,motor.litres,sold\n2012,diesel,3,\n")
    assert cbrkit.load({"problem": Car}, cases=tmp_path / "cars.csv").cases["1"].problem == NEW_CAR
