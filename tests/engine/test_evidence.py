import datetime

import numpy as np
import pyarrow as pa
import pytest

import cbrkit

CONFIG = {"problem": {"area": "number", "district": "category"}, "solution": {"band": "category", "rent": "number"}}
QUERIES = [{"area": 52.2, "district": "north"}, {"area": "large"}, {"area": 9000}, {"area": 70.4, "district": "nroth"}]


@pytest.fixture(scope="module")
def engine():
    generator = np.random.default_rng(0)
    areas = generator.uniform(30, 120, 150)
    rents = 10 * areas + generator.normal(0, 80, len(areas))
    districts = generator.choice(["north", "south"], len(areas))
    cases = {"area": areas, "district": districts, "rent": rents, "band": np.where(rents > 600, "high", "low")}
    engine = cbrkit.load(CONFIG, cases=cases)
    engine.reject(engine.solve(QUERIES[0]))
    return engine


@pytest.mark.parametrize("row", [0, 2, 3])
def test_table_equals_single_answers(engine, row):
    record, answer = engine.solve_many(QUERIES).to_table(level=0.8).to_pylist()[row], engine.solve(QUERIES[row])
    low, high = answer.plausible(0.8)["rent"]
    assert record == {
        "band": answer.solution["band"],
        "rent": pytest.approx(answer.solution["rent"]),
        "band_probability": pytest.approx(answer.probabilities["band"][answer.solution["band"]]),
        "rent_low": pytest.approx(low),
        "rent_high": pytest.approx(high),
        "similarity": pytest.approx(answer.matches[0].similarity),
        "case_ids": [match.case.id for match in answer.matches],
        "reason": None,
        "notices": answer.notices,
    }


def test_invalid_row_has_only_a_reason(engine):
    record = engine.solve_many(QUERIES).to_table().to_pylist()[1]
    assert [name for name, value in record.items() if value not in (None, [])] == ["reason"]


def test_empty_batch_has_the_same_schema(engine):
    assert engine.solve_many([]).to_table().schema == engine.solve_many(QUERIES).to_table().schema


def test_invalid_level_is_rejected(engine):
    with pytest.raises(cbrkit.QueryError, match="level must be"):
        engine.solve_many(QUERIES).to_table(level=90)


def test_too_few_cases_give_null_intervals_and_a_warning(caplog):
    cases = [{"area": area, "due": datetime.date(2024, 1, area), "reason": ["a"]} for area in (1, 2, 3)]
    config = {"problem": {"area": "number"}, "solution": {"due": "date", "reason": "set"}, "cases": cases}
    table = cbrkit.load(config).solve_many({"area": [2]}).to_table()
    assert table["due"].type == pa.date32()
    assert table.select(["due_low", "reason", "_reason"]).to_pylist() == [
        {"due_low": None, "reason": ["a"], "_reason": None}
    ]
    assert "no intervals" in caplog.text
