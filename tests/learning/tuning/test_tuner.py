import datetime

import numpy as np
import pytest

import cbrkit
from cbrkit.io import write_table, write_yaml
from tests.learning import samples

pytestmark = pytest.mark.slow

TEST_CARS = samples.generate_cars(200, seed=1)
TEST_QUERY = samples.to_queries(TEST_CARS)[0]


def get_weights(engine):
    return {name: declaration.weight for name, declaration in engine.config.problem.items()}


def predict_prices(engine):
    return engine.solve_many(TEST_CARS).solutions["price"]


@pytest.mark.parametrize("target", ["price", "verdict"])
def test_tuning_finds_relevant_attributes_and_improves_the_test_score(target):
    engine = samples.load_car_engine(400, target)
    tuned = engine.tune()
    weights = get_weights(tuned)
    assert weights["noise"] < min(weights["miles"], weights["year"]) / 3
    assert tuned.evaluate(TEST_CARS).score > max(engine.evaluate(TEST_CARS).score, 0.93)
    similar_pairs = {
        frozenset((first, second))
        for first, similarities in tuned.config.problem["fuel"].measure.pairs.items()
        for second, similarity in similarities.items()
        if similarity > 0.4
    }
    assert similar_pairs == {frozenset(("petrol", "diesel")), frozenset(("hybrid", "electric"))}
    assert engine.config.retrieve.k == 5


def test_tuning_depends_only_on_the_cases_and_the_seed():
    tuned = samples.load_car_engine().tune()
    assert samples.load_car_engine().tune().config.problem == tuned.config.problem
    assert np.allclose(predict_prices(tuned.tune()), predict_prices(tuned), rtol=1e-3)
    assert samples.load_car_engine().tune(seed=1).config.problem != tuned.config.problem


def test_tuning_does_not_leak_into_evaluation(tmp_path):
    rng = np.random.default_rng(0)
    columns = {f"x{index}": rng.choice(list("abcdefgh"), 120) for index in range(25)}
    cases = columns | {"y": rng.choice(["p", "q"], 120)}
    config = {"problem": dict.fromkeys(columns, "category"), "solution": {"y": "category"}}
    tuned = cbrkit.load(config, cases=cases).tune()
    tuned.save(tmp_path / "tuned.yaml")
    biased_evaluation = tuned.evaluate(refit=False)
    assert biased_evaluation.score > 0.75
    assert "optimistically biased" in biased_evaluation.notices[0]
    assert tuned.tuning.after.score < 0.62
    assert cbrkit.load(tmp_path / "tuned.yaml").evaluate().score < 0.62
    assert tuned.evaluate(stream=True).score < 0.62
    assert tuned.compare(["vote"], folds=3)["vote"].score < 0.62
    edited_config = tuned.config.to_config()
    edited_config["problem"]["x0"]["weight"] = 0.5
    edited_config["retrieve"]["k"] = 9
    assert cbrkit.load(edited_config, cases=cases).evaluate().score < 0.62


def test_user_settings_are_preserved():
    problem = {
        "miles": {"type": "number", "measure": {"use": "less_is_better", "max": 50000}, "weight": 3, "fixed": True},
        "year": {"type": "integer", "weight": 0.5, "fixed": True, "missing": 0},
        "fuel": {"type": "category", "measure": {"use": "table", "pairs": {"petrol": {"diesel": 0.9}}}},
        "noise": {"type": "number", "weight": 0},
    }
    cases = samples.generate_cars(200)
    cases["year"] = [None, *cases["year"][1:]]
    engine = cbrkit.load(
        samples.build_car_config(problem=problem, reuse={"use": "vote", "average": "median"}), cases=cases
    )
    tuned_config = engine.tune().tune().config
    assert [tuned_config.problem[name].weight for name in ("miles", "year", "noise")] == [3, 0.5, 0]
    assert tuned_config.problem["miles"].measure == engine.config.problem["miles"].measure
    assert tuned_config.problem["fuel"].measure == engine.config.problem["fuel"].measure
    assert tuned_config.reuse == engine.config.reuse
    assert tuned_config.problem["year"].missing == 0


def test_zero_weight_attribute_is_not_adapted():
    tuned = samples.load_car_engine(problem=samples.PROBLEM | {"fuel": {"type": "category", "weight": 0}}).tune()
    query = {"miles": 30000, "year": 2015, "noise": 0.5}
    assert tuned.config.reuse.adapt
    assert tuned.solve(query | {"fuel": "petrol"}).solution == tuned.solve(query | {"fuel": "electric"}).solution


def test_edited_measure_in_tuned_file_is_preserved(tmp_path):
    path = tmp_path / "tuned.yaml"
    samples.load_car_engine().tune().save(path)
    config = cbrkit.load(path).config.to_config()
    config["problem"]["miles"]["measure"] = {"use": "linear", "max": 70000}
    write_yaml(config, path)
    edited = cbrkit.load(path)
    assert "tuned afresh" in edited.evaluate(sample=1).method
    assert edited.tune().config.problem["miles"].measure == edited.config.problem["miles"].measure


def test_edits_to_tuned_config_affect_its_evaluation():
    config = samples.load_car_engine(150).tune().config.to_config()
    config["reuse"] = "vote"
    assert cbrkit.load(config).evaluate().score > 0.7
    config["problem"]["noise"]["weight"] = 1000
    assert cbrkit.load(config).evaluate().score < 0.4


def test_inferred_measure_is_tuned_unless_edited():
    x = np.random.default_rng(0).lognormal(0, 5, 200)
    config = cbrkit.infer({"x": x, "y": np.log(x)}, solution="y")
    measure_config = config["problem"]["x"]["measure"]
    assert cbrkit.load(config).tune().config.problem["x"].measure.scale
    measure_config["max"] += 1
    assert cbrkit.load(config).tune().config.problem["x"].measure.to_config() == measure_config


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value_count", [0, 1, 30])
def test_cases_without_values_are_skipped(value_count):
    cases = [{"x": index if index < value_count else None, "y": index} for index in range(900)]
    tuned = cbrkit.load({"problem": {"x": "number"}, "solution": {"y": "number"}}, cases=cases).tune()
    if value_count == 30:
        assert tuned.solve({"x": 10.2}).solution["y"] == pytest.approx(10.2, abs=1)


def test_tuned_engine_after_changes_equals_a_reloaded_one(tmp_path):
    write_table(samples.generate_cars(150), tmp_path / "cars.csv")
    write_yaml(samples.build_car_config(cases="cars.csv"), tmp_path / "cars.yaml")
    tuned = cbrkit.load(tmp_path / "cars.yaml").tune()
    tuned.save(tmp_path / "tuned.yaml")
    initial_prices = predict_prices(tuned)
    tuned.learn(TEST_QUERY | {"fuel": "steam", "noise": 7}, {"price": 5})
    tuned.forget(["1", "2"])
    assert np.allclose(predict_prices(tuned), predict_prices(cbrkit.load(tmp_path / "tuned.yaml")), rtol=1e-9)
    assert not np.allclose(predict_prices(tuned), initial_prices)


def test_best_keeps_the_most_informative_attributes():
    cases = samples.generate_cars(300) | {"serial": [f"s{index}" for index in range(300)]}
    tuned = cbrkit.load(samples.build_car_config(problem=samples.PROBLEM | {"serial": "category"}), cases=cases).tune(
        best=3
    )
    assert [name for name, weight in get_weights(tuned).items() if weight] == ["miles", "year", "fuel"]
    assert all(get_weights(tuned.tune()).values())


def test_saved_config_refers_to_the_same_cases_and_store(tmp_path):
    for directory in ("a", "b"):
        (tmp_path / "old" / directory).mkdir(parents=True)
    write_table(samples.generate_cars(150), tmp_path / "old/a/cars.csv")
    write_yaml(samples.build_car_config(cases="cars.csv"), tmp_path / "old/a/cars.yaml")
    engine = cbrkit.load(tmp_path / "old/a/cars.yaml")
    tuned = engine.tune()
    engine.learn(TEST_QUERY, {"price": 5}, id="learned")
    tuned.save(tmp_path / "old/b/tuned.yaml")
    with pytest.raises(cbrkit.Error, match="holds the engine's cases"):
        tuned.save(tmp_path / "old/a/cars.csv")
    expected = predict_prices(tuned)
    loaded = cbrkit.load((tmp_path / "old").rename(tmp_path / "moved") / "b/tuned.yaml")
    assert "learned" in loaded.cases
    assert np.array_equal(predict_prices(loaded), expected)
    assert "tuned afresh" in loaded.evaluate().method


def test_in_memory_cases_are_saved_with_the_config(tmp_path):
    tuned = samples.load_car_engine(100).tune()
    tuned.learn(TEST_QUERY, {"price": 5})
    tuned.save(tmp_path / "tuned.yaml")
    assert np.allclose(predict_prices(cbrkit.load(tmp_path / "tuned.yaml")), predict_prices(tuned), rtol=1e-9)


def generate_mixed_type_cases(count):
    rng = np.random.default_rng(count)
    return [
        {
            "size": {"width": rng.random(), "depth": rng.choice([1, 2, None]), "shape": rng.choice(["a", "b", "c"])},
            "day": datetime.date(2024, 1, 1) + datetime.timedelta(int(rng.integers(400))),
            "grade": rng.choice(["low", "mid", "high"]),
            "tags": rng.choice(list("uvwxyz"), 2).tolist(),
            "note": " ".join(rng.choice(["red", "old", "big", "door"], 2)),
            "serial": f"s{index}",
            "country": rng.choice(["NO", "010", "null", "1.0", "true"]),
            "flag": bool(rng.integers(2)),
            "constant": 1,
            "empty": None,
            "huge": rng.normal() * 1e120,
            "single_class": "only",
            "many_classes": f"m{index // 2}",
            "dose": int(rng.integers(5)),
            "due": datetime.date(2025, 1, 1) + datetime.timedelta(index),
        }
        for index in range(count)
    ]


MIXED_TYPE_PROBLEM = {
    "size": {"attributes": {"width": {"type": "number", "fixed": True}, "depth": "integer", "shape": "category"}},
    "day": "date",
    "grade": {"type": "ordinal", "values": ["low", "mid", "high"]},
    "tags": "set",
    "note": "text",
    "flag": "boolean",
    **dict.fromkeys(("serial", "country"), "category"),
    **dict.fromkeys(("constant", "empty", "huge"), "number"),
}
SOLUTIONS = [
    {"single_class": "category"},
    {"many_classes": "category", "dose": "integer"},
    {"due": "date"},
    {"dose": "number"},
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [3, 4, 70])
@pytest.mark.parametrize("solution", SOLUTIONS, ids="+".join)
@pytest.mark.parametrize("excluded_names", [(), ("tags", "note")], ids=["all", "scalar"])
def test_mixed_type_config_can_be_tuned_and_saved(tmp_path, count, solution, excluded_names):
    problem = {name: declaration for name, declaration in MIXED_TYPE_PROBLEM.items() if name not in excluded_names}
    config = {"problem": problem, "solution": solution, "profiles": {"dated": {"problem": {"day": 5}}}}
    tuned = cbrkit.load(config, cases=generate_mixed_type_cases(count)).tune()
    tuned.save(tmp_path / "tuned.yaml")
    loaded = cbrkit.load(tmp_path / "tuned.yaml")
    queries = generate_mixed_type_cases(5)
    for profile in (None, "dated"):
        expected = [answer.solution for answer in tuned.solve_many(queries, profile=profile)]
        assert all(expected)
        assert [answer.solution for answer in loaded.solve_many(queries, profile=profile)] == expected
    assert "tuned afresh" in loaded.evaluate(sample=1).method


def test_many_ties_select_an_aggregating_vote():
    rng = np.random.default_rng(0)
    x = rng.integers(3, size=3000)
    cases = {"x": x, "y": x + rng.normal(size=3000)}
    tuned = cbrkit.load({"problem": {"x": "integer"}, "solution": {"y": "number"}}, cases=cases).tune()
    assert tuned.config.reuse.pools
    assert tuned.solve({"x": 1}).solution["y"] == pytest.approx(cases["y"][x == 1].mean())


@pytest.mark.parametrize(
    ("load_engine", "message"),
    [
        (lambda: samples.load_car_engine(2), "at least 3 cases"),
        (lambda: cbrkit.load(samples.build_car_config()), "no case has a solution"),
        (lambda: samples.load_car_engine(9, solution={}), "no `solution`"),
        (lambda: samples.load_car_engine(9, problem={"miles": {"type": "number", "weight": 0}}), "weight 0"),
    ],
)
def test_untunable_engine_raises(load_engine, message):
    with pytest.raises(cbrkit.Error, match=message):
        load_engine().tune()
