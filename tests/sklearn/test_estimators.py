import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from cbrkit.sklearn import CBRClassifier, CBRRegressor
from tests.learning import samples


@pytest.mark.slow
@parametrize_with_checks([CBRClassifier(), CBRRegressor()])
def test_estimator_checks(estimator, check):
    check(estimator)


def create_mixed_frame(row_count, seed=0):
    cars = pd.DataFrame(samples.generate_cars(row_count, seed))
    features = cars[list(samples.PROBLEM)].assign(
        target=pd.Categorical(np.arange(row_count) % 3),
        sold=pd.date_range("2024-01-01", periods=row_count),
        serviced=np.arange(row_count) % 2 == 0,
        doors=pd.array([None, *[4] * (row_count - 1)], "Int64"),
    )
    features.loc[::9, "fuel"] = None
    return features, cars["price"], cars["verdict"]


@pytest.mark.slow
def test_mixed_frames():
    features, price, verdict = create_mixed_frame(200)
    assert cross_val_score(CBRRegressor(), features, price, cv=2).mean() > 0.85
    assert cross_val_score(CBRClassifier(), features, verdict, cv=2).mean() > 0.85


@pytest.mark.parametrize("create_table", [pl.DataFrame, pa.table])
def test_other_tables_equal_pandas_frames(create_table):
    columns = {name: column for name, column in samples.generate_cars(60).items() if name != "verdict"}
    price = columns.pop("price")
    expected = CBRRegressor().fit(pd.DataFrame(columns), price).predict(pd.DataFrame(columns))
    assert np.array_equal(CBRRegressor().fit(create_table(columns), price).predict(create_table(columns)), expected)


def test_partial_fit_adds_cases_and_classes():
    features, _, verdict = create_mixed_frame(90)
    labels = np.where(np.arange(90) >= 80, "banger", verdict)
    reference, incremental = CBRClassifier(tune=False).fit(features, labels), CBRClassifier(tune=False)
    for batch in (slice(30), slice(30, 80), slice(80, 90)):
        incremental.partial_fit(features[batch], labels[batch])
    incremental = pickle.loads(pickle.dumps(incremental))
    queries, _, _ = create_mixed_frame(20, seed=1)
    probabilities = incremental.predict_proba(queries)
    assert incremental.classes_.tolist() == ["banger", "cheap", "dear"]
    assert np.allclose(probabilities, reference.predict_proba(queries))
    assert np.array_equal(incremental.classes_[probabilities.argmax(axis=1)], incremental.predict(queries))


def test_invalid_cell_is_an_error_and_empty_row_gets_the_mean():
    model = CBRRegressor(tune=False).fit(pd.DataFrame({"x": [1.0, 2, 3]}), [10, 20, 60])
    assert model.predict(pd.DataFrame({"x": [np.nan, 1]})).tolist() == [30, 10]
    with pytest.raises(ValueError, match="'many' is not a number"):
        model.predict(pd.DataFrame({"x": ["many"]}))


@pytest.mark.parametrize("convert", [pd.DataFrame.copy, pd.DataFrame.to_numpy])
def test_labels_and_numbers_keep_their_types_in_any_container(convert):
    size = np.arange(40.0)
    features = pd.DataFrame(
        {"size": size.astype(object), "ok": ["yes", "no"] * 20, "doors": ["2", "4"] * 20, "note": np.nan}
    )
    unusual_row = pd.DataFrame({"size": [30.5], "ok": "maybe", "doors": "5more", "note": "late"})
    model = CBRRegressor(tune=False).fit(convert(features), size)
    assert model.predict(convert(unusual_row)) == pytest.approx(30.5, abs=0.5)
    assert len(model.partial_fit(convert(unusual_row), [30.5]).engine_.cases) == 41


def test_column_names_may_differ_only_in_letter_case():
    features = pd.DataFrame({"v": [0, 0, 1, 1], "V": [0, 1, 0, 1]})
    assert CBRRegressor(tune=False, k=1).fit(features, [1, 2, 3, 4]).predict(features).tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(("ours", "peer"), [(CBRClassifier, KNeighborsClassifier), (CBRRegressor, KNeighborsRegressor)])
def test_several_outputs_equal_scikit_learn(ours, peer):
    rng = np.random.default_rng(0)
    features, targets, queries = rng.random((50, 1)), rng.integers(0, 3, (50, 2)), rng.uniform(0.1, 0.9, (20, 1))
    expected = peer(n_neighbors=1).fit(features, targets).predict(queries)
    assert np.array_equal(ours(tune=False, k=1).fit(features, targets).predict(queries), expected)


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_ordered_categories_are_ordinal(library):
    order, sizes = ["xs", "s", "m", "l", "xl"], ["xs"] * 9 + ["l"] * 3 + ["xl"]
    frame = pd.DataFrame({"size": pd.Categorical(sizes, order, ordered=True)})
    table = {
        "pandas": frame,
        "polars": pl.DataFrame({"size": pl.Series(sizes, dtype=pl.Enum(order))}),
        "arrow": pa.Table.from_pandas(frame),
    }[library]
    model = CBRClassifier(tune=False).fit(table[:12], ["small"] * 9 + ["large"] * 3)
    assert model.predict(table[12:]).tolist() == ["large"]
