import numpy as np
import pytest

from cbrkit import QueryError
from cbrkit.cases import Category, Integer, Number, Schema, Table


@pytest.fixture
def table():
    attributes = [
        (("area",), Number(ge=0), "problem"),
        (("floor",), Integer(), "problem"),
        (("district",), Category(), "problem"),
        (("band",), Category(), "solution"),
    ]
    table = Table(Schema(attributes, aliases={("area",): ["size"]}), np.empty((0, 4)))
    table.encode(table.schema.find("district"), "north", add=True)
    return table


@pytest.mark.parametrize("area", [72.0, 72])
def test_plain_values_encode_like_their_text(table, area):
    plain = table.query({"area": area, "floor": 3, "district": "north"})
    parsed = table.query({"area": "72", "floor": "3", "district": " NORTH "})
    np.testing.assert_array_equal(plain.table.cells, parsed.table.cells)


@pytest.mark.parametrize("record", [{"area": -1.0}, {"area": True}, {"floor": 1.5}, {"floor": 2**53}])
def test_fast_path_does_not_accept_invalid_numbers(table, record):
    with pytest.raises(QueryError, match=next(iter(record))):
        table.query(record)
    with pytest.raises(ValueError, match=next(iter(record))):
        table.schema.read(record)


@pytest.mark.parametrize("record", [{"size": 1.0, "area": 2.0}, {"area": 2.0, "size": 1.0}])
def test_name_and_alias_together_are_rejected(table, record):
    with pytest.raises(QueryError, match="twice"):
        table.query(record)


def test_known_solution_is_copied(table):
    solution = {"band": "low"}
    table.schema.whole_solution(solution)
    result = table.schema.whole_solution(solution)
    assert result == solution
    assert result is not solution


def test_incomplete_solution_is_rejected(table):
    with pytest.raises(ValueError, match="the solution has no band"):
        table.schema.whole_solution({"band": None})


@pytest.mark.parametrize("record", [{"price": -1.0}, {"price": float("nan")}, {"area": 1.0}])
def test_fast_path_does_not_accept_invalid_numeric_solution(record):
    schema = Schema([(("area",), Number(), "problem"), (("price",), Number(ge=0), "solution")])
    with pytest.raises(ValueError, match="price"):
        schema.whole_solution(record)
