"""Bulk encoding of sets, sequences, geo points and vectors equals value-by-value encoding."""

import datetime
import pickle

import numpy as np
import pyarrow as pa
import pytest

import cbrkit
from cbrkit.io.parsing import collections

MATRIX = np.array([[1, 2], [-0.0, 4], [0, 4], [5, 6], [7.5, -8], [1, 2]])
LISTS = [["a", "B"], ["b", "A"], [], ["c", " c", "C"], ["é", "a"], ["b", "a", "a"], ["new", "NEW", "a"], ["c"]]
POINTS = [
    MATRIX,
    [*MATRIX.tolist(), None],
    [f"{a}, {b}" for a, b in MATRIX.tolist()],
    [f"{a};{b}" for a, b in MATRIX.tolist()],
    ["1,2", "3,4", "5,6,7", "8", "1_0,2"],
    ["1,2", "3,4", "1,2", "nan,1", "91,0"],
    [[1, 2], [3, 4], [np.inf, 1], [True, 2]],
]
COLLECTIONS = [
    LISTS,
    [None, *map(tuple, LISTS), float("nan")],
    [np.array(items, object) for items in LISTS],
    pa.array([*LISTS, None]),
    [";".join(items) for items in LISTS if items],
    [" , ".join(items) for items in LISTS],
    ["a;b", "c", " ", None, "a;a"],
    ["a;b", "a,b", "a|b", "[a, b]", "b;a;"],
    [[1, 2], [2, 1], [3], [1, 4]],
    [[1], ["1"], [1.0], [True], [1, "1"]],
    [["a"], ["b"], ["a", None], ["a", " "], ["a", ["b"]]],
]


class UpperCaseType(cbrkit.AttributeType):
    name = "code"

    def parse(self, given):
        return str(given).upper()


def parse_column(declaration, cells):
    engine = cbrkit.load({"problem": {"x": declaration}}, cases={"x": cells[:2]})
    ranking = engine.retrieve_many({"x": cells})
    query_column = pickle.loads(pickle.dumps(ranking.queries)).column("x")
    to_json = engine.schema.problem[0].type.plain
    try:
        stored = cbrkit.load({"problem": {"x": declaration}}, cases={"x": cells}).cases.column("x")
        stored = str(stored.cells), [value if value is None else to_json(value) for value in stored.values()]
    except cbrkit.DataError as error:
        stored = str(error)
    return {
        "query_values": [None if value is None else to_json(value) for value in query_column.values()],
        "query_codes": str(np.maximum(query_column.cells, -1)),
        "distances": ranking.distances.round(12).tolist(),
        "errors": ranking.errors,
        "stored": stored,
    }


@pytest.mark.parametrize(
    ("declaration", "cells"),
    [(declaration, cells) for declaration in ("place", "vector") for cells in POINTS]
    + [(declaration, cells) for declaration in ("set", "sequence") for cells in COLLECTIONS]
    + [
        ({"type": "set", "of": "number"}, [[1, 2], [2, 1], [3], [1, 4]]),
        ({"type": "set", "of": "any"}, [[1], ["1"], [1.0], [True], [1, "1"]]),
        ({"type": "set", "of": "any"}, [[1, 2], [5], [1, True], [0, -0.0]]),
        ({"type": "set", "of": UpperCaseType()}, ["a; b", "b ;c", " c"]),
    ],
)
def test_bulk_encoding_equals_value_by_value_encoding(declaration, cells, monkeypatch):
    monkeypatch.setattr(collections, "MIN_BULK_VALUES", 1)
    bulk_result = parse_column(declaration, cells)
    monkeypatch.setattr(collections, "MIN_BULK_VALUES", 1000)
    assert bulk_result == parse_column(declaration, cells)


def test_mutating_a_list_after_the_call_does_not_change_the_query():
    engine = cbrkit.load({"problem": {"x": "set"}, "solution": {"y": "number"}}, cases={"x": ["a;b"], "y": [1]})
    queries = [["a", "c"] for _ in range(20)]
    answers = engine.solve_many({"x": queries})
    queries[0].clear()
    assert answers[0].query["x"] == {"a", "c"}


@pytest.mark.parametrize("declaration", ["date", "datetime"])
@pytest.mark.parametrize(
    "first_cell", [None, "", "n/a", "\ud800", "2024-02-30", "2024-03-01 10:00", "2024-03-01T10:00+02:00", "3/4/2024"]
)
def test_arrow_date_parsing_equals_python_date_parsing(declaration, first_cell):
    def parse_dates(texts):
        engine = cbrkit.load({"problem": {"x": declaration}}, cases={"x": ["2020-01-01"]})
        ranking = engine.retrieve_many({"x": texts})
        return str(ranking.queries.cells[:3]), ranking.errors

    texts = [first_cell, "1969-07-20", "2024-02-29"]
    assert parse_dates(texts + texts[1:] * 200) == parse_dates(texts)


def test_date_objects_equal_their_text():
    days = [datetime.date(1, 1, 1), datetime.date(2024, 2, 29)]
    as_objects, as_text = (cbrkit.load({"problem": {"x": "date"}}, cases={"x": x}) for x in (days, [*map(str, days)]))
    assert list(as_objects.cases.values()) == list(as_text.cases.values())
