import datetime as dt

import numpy as np
import pandas as pd
import pytest

import cbrkit

NUMBER_TEXTS = [str(round(1.7**index % 50, 1)) for index in range(30)]
SENTENCES = [f"the printer on floor {index} jams" for index in range(4)]


def infer_declaration(values, name="x"):
    config = cbrkit.infer({"other": [0.5] * len(values), name: values})
    return config["problem"].get(name)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1", "2", "n/a", ""], "number"),
        (["1,5", "2,25", "3"], "number"),
        (["1,250", "2,500"], "number"),
        (["12", "about 13", "14"], "number"),
        (["kg", *NUMBER_TEXTS, "total"], "number"),
        (NUMBER_TEXTS + ["unknown"] * 10, "number"),
        (np.array([1, 2, 3], np.uint8), "number"),
        (["2", "3", "4", "5more"] * 5, "category"),
        (["4x4", "2x4", "4x4"], "category"),
        (["007", "12", "7"], "category"),
        (["NO", "SE", "NA"], "category"),
        (["NO", "NO"], "category"),
        (["F", "F"], "category"),
        (["yes", "No", ""], "boolean"),
        ([True, False], "boolean"),
        (["Y", "N"], "boolean"),
        (["yes", "no"] * 50_000 + ["maybe"], "category"),
        ([None] * 100_000 + [1.5], "number"),
        (["2024-01-31", "NA", "2024-02-01"], "date"),
        (["31.01.2024", "soon", "1 Feb 2024"], "date"),
        (["03/04/2024", "05/06/2024"], "date"),
        (["2024-01-31 14:30", "2024-02-01"], "datetime"),
        (pd.to_datetime(["2024-01-31", "2024-02-01"]), "date"),
        (["14:30", "9:05"], "time"),
        ([dt.timedelta(1), dt.timedelta(2)], "duration"),
        (SENTENCES, "text"),
        (SENTENCES * 5, "category"),
        ([["a", "b"], ["c"]], "set"),
        (['["a", "b"]', '["c"]'], "set"),
        (np.eye(3), "vector"),
        ([{"a": 1, "b": "x"}, {"a": 2}], {"attributes": {"a": "number", "b": "category"}}),
        (pd.Categorical([1, 2, 1]), "category"),
        (pd.Categorical(["hi", "lo"], ["lo", "hi"], ordered=True), {"type": "ordinal", "values": ["lo", "hi"]}),
        ([None, ""], None),
    ],
)
def test_problem_type_is_inferred(values, expected):
    assert infer_declaration(values) == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0, 1, 1, 0], "category"),
        ([1, 2, 3] * 4, "category"),
        ([1.0, 2.0, 3.0, 5.0, 7.0] * 4, "category"),
        ([1, 2, 3], "number"),
        ([100, 200, 300] * 9, "number"),
        ([3, 4, 5, 6, 7, 8] * 9, "number"),
        ([0.5, 1, 1.5] * 9, "number"),
        (list(range(30)) * 9, "number"),
        (["yes", "no"], "category"),
        ([True, False], "boolean"),
        (SENTENCES, "category"),
    ],
)
def test_solution_type_is_inferred(values, expected):
    table = {"x": [0.5] * len(values), "Y": values}
    assert cbrkit.infer(table, "y")["solution"] == {"Y": expected}
    assert cbrkit.infer(table, "y", types={"y": "ordinal"})["solution"] == {"Y": "ordinal"}


def test_identifier_columns_are_not_compared():
    rows = np.random.default_rng(0).permutation(40)
    table = {
        "Unnamed: 0": np.arange(40),
        "CustomerID": rows + 1000,
        "order_id": [*rows[1:], rows[1]],
        "store_id": rows % 3,
        "owner": [f"person{row}" for row in rows],
        "zip": rows % 5 + 10115,
        "paid": rows * 100,
    }
    config = cbrkit.infer(table)
    assert config["id"] == "CustomerID"
    assert config["info"] == ["order_id", "owner"]
    assert config["problem"] == {"store_id": "category", "zip": "category", "paid": "number"}
    assert list(cbrkit.load(config).cases) == list(map(str, rows + 1000))
    assert list(cbrkit.infer(table, id="owner", ignore=["ZIP", "store_id"])["problem"]) == ["paid"]


def test_row_counter_is_compared_if_it_is_the_only_problem_column():
    assert cbrkit.infer({"x": range(50), "y": range(50)}, "y")["problem"] == {"x": "number"}


@pytest.mark.parametrize("row_count", [8, 40, 4000])
def test_outlier_does_not_compress_similarities(row_count):
    miles = np.linspace(10_000, 150_000, row_count)
    assert infer_declaration(miles) == "number"
    table = {"miles": [*miles, 9_000_000]}
    matches = cbrkit.load(cbrkit.infer(table)).retrieve({"miles": 10_000}, k=row_count + 1)
    assert matches[row_count // 2].similarity == pytest.approx(0.5, abs=0.1)
    assert matches[-1].similarity == 0


def test_iterator_is_consumed_only_once():
    config = cbrkit.infer(iter([{"x": "$5", "y": "a"}, {"x": "$7.5", "y": "b"}]), "y")
    assert cbrkit.load(config).solve({"x": 7}, k=1).solution == {"y": "b"}


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"x": [1], "price": [2]}, {"solution": "prize"}, "did you mean 'price'"),
        ({"x": [1], "y": [None]}, {"solution": "y"}, "has no values"),
        ({"y": [1]}, {"solution": "y"}, "no column to compare"),
        ([], {}, "has no rows"),
        ({"x": [1]}, {"read": {"decimal": ";"}}, "read.decimal"),
    ],
)
def test_invalid_input_is_rejected(table, options, message):
    with pytest.raises(cbrkit.Error, match=message):
        cbrkit.infer(table, **options)
