"""What `infer` concludes from names and from dependencies between columns."""

import datetime as dt

import numpy as np
import pytest

import cbrkit

ROW_COUNT = 200


@pytest.fixture
def generator():
    return np.random.default_rng(0)


@pytest.fixture
def features(generator):
    return {name: generator.uniform(1, 100, ROW_COUNT) for name in ("a", "b", "c", "d")}


def create_visits(generator, id_name, ids):
    """Return five visits for each id, with an outcome that is random for each patient."""
    return {
        id_name: np.repeat(ids, 5),
        "weight": np.repeat(generator.uniform(50, 100, len(ids)), 5),
        "marker": generator.random(5 * len(ids)),
        "outcome": np.repeat(generator.choice(["ill", "well"], len(ids)), 5),
    }


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("fault_code", [10, 20, 30] * 2, "category"),
        ("Label", list(range(30)) * 2, "category"),
        ("team_id", [100, 200] * 2, "category"),
        ("response", [200, 404, 503] * 3, "category"),
        ("price", [199, 249, 399] * 3, "number"),
        ("lines_of_code", [10, 20, 30] * 2, "number"),
    ],
)
def test_numeric_solution_type(name, values, expected):
    assert cbrkit.infer({"x": [0.5] * len(values), name: values}, name)["solution"] == {name: expected}


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("region", [1, 2, 3] * 2, "category"),
        ("paymentType", [1, 2, 3] * 2, "category"),
        ("county_fips", [1001, 1003], "category"),
        ("mpg_city", [18, 21, 30] * 2, "number"),
        ("x", ["52.5200, 13.4050", "-33.8688, 151.2093"], "place"),
        ("location", [[52.5, 13.4], [48.9, 2.4]], "place"),
        ("x", [{"lat": 52.5, "lon": 13.4}], "place"),
        ("x", [[0.5, 0.25], [0.75, 0.5]], "vector"),
        ("order_date", [20240131, 20240201], "date"),
        ("order_date", [45322.5, 45323], "datetime"),
        ("miles", [45322, 45323], "number"),
        ("sold", [12, 45323], "number"),
        ("x", ["May", "June", "April", "Tom"], "category"),
    ],
)
def test_problem_type(name, values, expected):
    assert cbrkit.infer({"other": [0.5] * len(values), name: values})["problem"][name] == expected


@pytest.mark.parametrize("months", [["Jan", "Jun", "Sept"], ["january", "june", "september"]])
def test_december_is_nearest_to_january(months):
    query = {"month": "Dec" if months[0] == "Jan" else "December"}
    nearest = cbrkit.load(cbrkit.infer({"month": months})).retrieve(query)[0]
    assert (nearest.case.problem["month"], nearest.similarity) == (months[0], pytest.approx(5 / 6))


@pytest.mark.parametrize("serials", [[45322, 36526], ["45322", "36526"]])
def test_date_serials_are_read_as_dates(serials):
    cases = cbrkit.load(cbrkit.infer({"sale_date": serials})).cases
    assert [case.problem["sale_date"] for case in cases.values()] == [dt.date(2024, 1, 31), dt.date(2000, 1, 1)]


def test_1904_date_system_is_kept():
    config = cbrkit.infer({"sale_date": [43860]}, read={"date_system": "1904"})
    assert cbrkit.load(config).cases["1"].problem["sale_date"] == dt.date(2024, 1, 31)


def test_sentinel_is_read_as_missing():
    config = cbrkit.infer({"depth": [-999, -999, *np.linspace(1, 9, 30)]})
    assert cbrkit.load(config).cases["1"].problem["depth"] is None


def test_sentinel_that_is_valid_in_another_column_gives_a_warning():
    with pytest.warns(UserWarning, match="depth: if 999 stands for a missing value"):
        config = cbrkit.infer({"depth": [999, 999, *np.linspace(1, 9, 30)], "price": np.arange(990, 1022)})
    assert "read" not in config


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize("id_name", ["patient_id", "Subject", "who"])
@pytest.mark.parametrize("id_format", ["P{}", "{}"])
def test_repeated_entity_is_the_evaluation_group(generator, id_name, id_format, is_shuffled):
    table = create_visits(generator, id_name, [id_format.format(index + 100) for index in range(60)])
    rows = generator.permutation(300) if is_shuffled else np.arange(300)
    config = cbrkit.infer({name: column[rows] for name, column in table.items()}, "outcome")
    assert config["evaluation"] == {"group": id_name}
    assert config["info"] == [id_name]


def test_random_outcome_of_repeated_entities_scores_near_chance(generator):
    table = create_visits(generator, "patient_id", np.arange(150))
    assert cbrkit.load(cbrkit.infer(table, "outcome")).evaluate().score < 0.65


def test_panel_of_named_entities_is_grouped_and_compared(generator):
    countries = np.repeat([f"{letter}land" for letter in "ABCDEFGHIJKL"], 5)
    config = cbrkit.infer({"country": countries, "year": np.tile(range(5), 12), "y": generator.random(60)}, "y")
    assert config["evaluation"] == {"group": "country"}
    assert config["problem"] == {"country": "category", "year": "number"}


def test_quantity_in_a_grid_is_no_entity(generator):
    loads = np.repeat(np.arange(20), 5)
    config = cbrkit.infer({"load": loads, "time": np.tile(range(5), 20), "y": loads + generator.normal(0, 3, 100)}, "y")
    assert "evaluation" not in config


@pytest.mark.parametrize(
    "create_columns",
    [
        lambda x: {"leak": np.log(x), "y": x},
        lambda x: {"leak": x, "y": np.where(x < 30, "low", "high")},
        lambda x: {"leak": np.where(x < 30, "low", "high"), "y": x},
        lambda x: {"leak": np.where(x < 30, "refunded", "kept"), "y": np.where(x < 30, "bad", "good")},
        lambda x: {"leak": np.where(x < 30, x, np.nan), "y": np.where(x < 30, "bad", "good")},
    ],
    ids=["transform", "threshold", "bins", "relabelled", "presence"],
)
def test_leak_is_named_and_not_compared(generator, features, create_columns):
    table = features | create_columns(generator.uniform(1, 100, ROW_COUNT))
    with pytest.warns(UserWarning, match="leak gives y away"):
        assert cbrkit.infer(table, "y")["info"] == ["leak"]


@pytest.mark.parametrize("operator", [np.add, np.subtract, np.multiply, np.divide])
def test_terms_of_the_solution_are_not_compared(features, operator):
    with pytest.warns(UserWarning, match="gives y away"):
        assert cbrkit.infer(features | {"y": operator(features["a"], features["c"])}, "y")["info"] == ["a", "c"]


def test_declared_column_is_compared_although_it_leaks(features):
    assert "a" in cbrkit.infer(features | {"y": np.log(features["a"])}, "y", types={"a": "number"})["problem"]


def test_strong_predictor_is_named_and_compared(generator, features):
    with pytest.warns(UserWarning, match="a may give y away"):
        assert "a" in cbrkit.infer(features | {"y": features["a"] + generator.normal(0, 2, ROW_COUNT)}, "y")["problem"]


def test_separated_clusters_are_no_leak(features):
    is_large = features["a"] > 50
    assert "info" not in cbrkit.infer(features | {"a": features["a"] + 100 * is_large, "y": is_large}, "y")


@pytest.mark.parametrize(
    ("columns", "name"), [(["Latitude", "Longitude"], "location"), (["pickup_lat", "pickup_lng"], "pickup_location")]
)
def test_coordinate_columns_become_a_place(columns, name):
    config = cbrkit.infer(dict(zip(columns, [[52.5, 48.1], [13.4, 11.6]], strict=True)))
    assert cbrkit.load(config).cases["2"].problem == {name: (48.1, 11.6)}


def test_coordinates_out_of_range_stay_numbers():
    assert cbrkit.infer({"lat": [10.5, 20], "long": [300.5, 12]})["problem"] == {"lat": "number", "long": "number"}
