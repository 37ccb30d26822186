"""What each kind of condition selects, against hand-worked ids."""

import datetime as dt

import numpy as np
import pyarrow as pa
import pytest

import cbrkit
from cbrkit.cases.filters.decimals import restore_decimals
from cbrkit.cli.conditions import parse_conditions
from cbrkit.io.parsing.filters import normalize_where

BIG = 1_800_000_000_000_000_000
MAKES = {"use": "taxonomy", "tree": {"german": {"vw group": ["audi", "skoda"], "opel": []}, "japanese": ["mazda"]}}
FOODS = {"use": "matching", "measure": {"use": "taxonomy", "tree": {"nuts": ["almond", "pecan"]}}}
CONFIG = {
    "problem": {
        "x": {"type": "number", "aliases": ["size"]},
        "make": {"type": "category", "measure": MAKES},
        "tags": {"type": "set", "measure": FOODS},
        "at": {"type": "datetime", "zone": "Europe/Berlin"},
        "note": "text",
    },
    "solution": {"y": "category"},
    "info": ["account", "sold", "price", "zip", "labels", "stamp"],
}
CASES = {
    "x": [1, 2, 3, 4],
    "make": ["audi", "opel", "mazda", None],
    "tags": [["almond", "milk"], ["soy"], ["nuts"], None],
    "at": ["2025-03-29 23:59:59", "2025-03-30 00:00", "2025-03-30 23:30", "2025-03-31 00:00"],
    "note": ["The Pump leaks", "pump is loud", "no power", None],
    "y": ["a", "a", "b", "c"],
    "account": [BIG + 1, str(BIG + 2), BIG + 3, None],
    "sold": ["31.01.2024", "05.02.2024", "15.12.2023", None],
    "price": ["9,5", "10", "1.200,50", "n/a"],
    "zip": ["01234", "1234", "A1", None],
    "labels": [["new", "sale"], ["sale"], "new", None],
    "stamp": ["2025-03-10T23:30-05:00", "2025-03-11T01:00Z", None, None],
}
SELECTIONS = [
    ({"account": BIG + 2}, "2"),
    ({"account": str(BIG + 1)}, "1"),
    ({"account": {"gt": BIG + 1}}, "23"),
    ({"account": {"le": str(BIG + 2)}}, "12"),
    ({"account": {"in": [np.int64(BIG + 3), 7]}}, "3"),
    (f"case.account >= {BIG + 3}", "3"),
    ({"sold": {"lt": "2024-02-01"}}, "13"),
    ({"sold": dt.date(2024, 2, 5)}, "2"),
    ("'2024-01-01' < case.sold <= '2024-01-31'", "1"),
    ({"price": {"lt": 10}}, "1"),
    ({"price": 1200.5}, "3"),
    ({"zip": "01234"}, "1"),
    ({"labels": "new"}, "13"),
    ({"labels": {"contains": ["new", "sale"]}}, "1"),
    ({"stamp": "2025-03-10"}, "1"),
    ({"stamp": {"gt": "2025-03-11T02:00Z"}}, "1"),
    ({"make": "German"}, "12"),
    ({"make": {"in": ["vw group", "mazda"]}}, "13"),
    ("case.make == 'german'", "12"),
    ({"tags": "nuts"}, "13"),
    ({"tags": {"in": ["milk", "soy"]}}, "12"),
    ({"tags": {"contains": ["nuts", "milk"]}}, "1"),
    ({"tags": ["milk", "almond"]}, "1"),
    ({"tags": ["milk"]}, ""),
    ("'nuts' in case.tags", "13"),
    ({"at": "2025-03-30"}, "23"),
    ({"at": {"le": dt.date(2025, 3, 30)}}, "123"),
    ({"at": {"gt": "2025-03-30"}}, "4"),
    ({"at": {"lt": "2025-03-30"}}, "1"),
    ({"at": {"le": "2025-03-30 00:00"}}, "12"),
    ({"at": {"le": "9999-12-31"}}, "1234"),
    ({"note": {"contains": "PUMP"}}, "12"),
    ({"note": {"missing": True}}, "4"),
    ({"any": [{"x": 1}, {"make": "mazda", "y": "b"}, "missing(case.tags)"]}, "134"),
    ({"x": {"gt": 1}, "X": {"gt": 0}, "size": {"lt": 4}}, "23"),
    ([{"x": {"lt": 3}}, "case.x * 2 > 2"], "2"),
]


@pytest.fixture(scope="module")
def engine():
    return cbrkit.load(CONFIG, cases=CASES)


def select_ids(engine, where):
    return "".join(sorted(match.case.id for match in engine.retrieve({"x": 1}, k=9, where=where)))


@pytest.mark.parametrize(("where", "expected"), SELECTIONS, ids=str)
def test_filter_selects_expected_cases(engine, where, expected):
    assert select_ids(engine, where) == expected


@pytest.mark.parametrize(("where", "selected"), SELECTIONS, ids=str)
def test_not_selects_the_complement(engine, where, selected):
    assert set(select_ids(engine, {"not": where})) == set("1234") - set(selected)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"make": {"ne": "german"}}, "34"),
        ({"tags": {"not_in": ["nuts"]}}, "24"),
        ({"account": {"ne": BIG + 2}}, "134"),
        ({"note": {"not_contains": "pump"}}, "34"),
        ({"note": {"missing": False}}, "123"),
        ({"at": {"ne": "2025-03-30"}}, "14"),
        ("case.make != 'audi'", "234"),
        ("'nuts' not in case.tags", "24"),
        ("not len(case.tags) == 1", "14"),
    ],
    ids=str,
)
def test_negated_operator_includes_missing_values(engine, where, expected):
    assert select_ids(engine, where) == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"zip": {"lt": 5}}, "'A1', which is not a number"),
        ({"zip": {"lt": "B"}}, "declare its type"),
        ({"zip": {"lt": "2024-01-01"}}, "zip"),
        ({"x": {"contains": 1}}, "contains needs a text"),
        ({"x": None}, "missing: true"),
        ({"any": []}, "one or more filters"),
        ({"any": [{}]}, "no condition"),
        ("case.price * 2 < 5", "without a type"),
        ("case.x + 1", "a condition is needed"),
        ("1 < 2", "reads no attribute"),
    ],
    ids=str,
)
def test_invalid_filter_is_refused(engine, where, message):
    with pytest.raises(cbrkit.QueryError, match=message):
        select_ids(engine, where)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["x<4", "SIZE<3", "X<9"], "12"),
        (["x=1", "size=3"], "13"),
        (["x!=1", "X!=3"], "24"),
        (["tags=milk", "tags=nuts"], "1"),
        (["tags!=nuts"], "24"),
        (["note~pump", "note!~loud"], "1"),
        (["missing(make)"], "4"),
        (["not missing(case.make)"], "123"),
        ([f"account={BIG + 3}"], "3"),
        (["price=9.5"], "1"),
        (["zip=1234"], "2"),
        (["sold<15.01.2024"], "3"),
        (["case.x == 1 or case.make == 'mazda'"], "13"),
        (['{"any": [{"x": 1}, {"x": {"ge": "3,5"}}]}'], "14"),
    ],
    ids=str,
)
def test_command_line_conditions_select_expected_cases(engine, arguments, expected):
    where = normalize_where(parse_conditions(arguments, engine.schema), engine.cases, engine.config.read)
    assert select_ids(engine, where) == expected


def test_command_line_value_with_second_comparison_is_refused(engine):
    with pytest.raises(cbrkit.QueryError, match="several comparisons"):
        parse_conditions(["make=audi or make=opel"], engine.schema)


@pytest.mark.parametrize(("role", "type_name"), [("problem", "number"), ("info", "number"), ("info", "any")])
@pytest.mark.parametrize(
    ("constraint", "expected"), [({"le": 1.6}, "12"), (1.6, "2"), ({"ge": 1.4}, "123"), ({"lt": np.float32(1.6)}, "1")]
)
def test_float32_column_compares_as_its_decimals(role, type_name, constraint, expected):
    config = {"problem": {"x": "number"}, "info": {}}
    config[role]["litres"] = type_name
    engine = cbrkit.load(config, cases=pa.table({"x": [1, 2, 3], "litres": pa.array([1.4, 1.6, 2.2], pa.float32())}))
    assert select_ids(engine, {"litres": constraint}) == expected


def test_restored_decimals_equal_the_original_numbers():
    numbers = np.round(np.random.default_rng(0).uniform(-900, 900, 5000), 3)
    assert restore_decimals(numbers.astype(np.float32).astype(np.float64)).tolist() == numbers.tolist()


def test_rounded_large_integer_is_refused():
    engine = cbrkit.load({"problem": {"x": "number"}}, cases={"x": [BIG + 1, BIG + 2]})
    with pytest.raises(cbrkit.QueryError, match="rounds integers"):
        select_ids(engine, {"x": BIG + 1})


def test_ambiguous_untyped_dates_need_the_read_option():
    config = {
        "problem": {"x": "number"},
        "info": ["sold"],
        "cases": {"x": [1, 2], "sold": ["01/02/2024", "02/01/2024"]},
    }
    where = {"sold": {"lt": "2024-01-15"}}
    with pytest.raises(cbrkit.QueryError, match="ambiguous"):
        select_ids(cbrkit.load(config), where)
    assert select_ids(cbrkit.load(config | {"read": {"dates": "day_first"}}), where) == "2"


def test_forgotten_case_causes_no_error():
    engine = cbrkit.load(CONFIG, cases=CASES)
    engine.forget("3")
    assert select_ids(engine, {"zip": {"lt": 2000}}) == "12"


def test_rival_target_accepts_alternatives(engine):
    rival = engine.solve({"x": 1}, k=1).rival(to={"any": [{"y": "c"}, {"y": "b"}]})
    assert rival.match.case.id == "3"


def test_expectation_accepts_an_expression():
    expectation = {"query": {"x": 1}, "where": "case.make != 'german'", "nearest": "1"}
    (verdict,) = cbrkit.load(CONFIG | {"expect": [expectation]}, cases=CASES).expectations()
    assert verdict.failures == ["the nearest case is '3', not '1'"]
