import numpy as np
import pytest

import cbrkit
from cbrkit.reuse.adapters.additive_model import AdditiveModel
from tests.learning import samples

ADDITIVE_CONFIG = {"retrieve": {"k": 1}, "reuse": {"adapt": ["additive"]}}


def test_additive_function_is_recovered():
    rng = np.random.default_rng(0)
    size = rng.uniform(0, 10, 300)
    colour = rng.choice(["red", "blue"], 300)
    cases = {"size": size, "colour": colour, "y": 3 * size + 20 * (colour == "red")}
    config = {"problem": {"size": "number", "colour": "category"}, "solution": {"y": "number"}, **ADDITIVE_CONFIG}
    where = {"colour": "blue", "size": {"le": 2}}
    answer = cbrkit.load(config, cases=cases).solve({"size": 6, "colour": "red"}, where=where)
    assert answer.solution["y"] == pytest.approx(38, abs=0.1)
    amounts = {adjustment.cause: adjustment.amount for adjustment in answer.proposal.adaptations[0].adjustments}
    assert amounts == pytest.approx({"colour": 20, "size": 3 * (6 - answer.matches[0].case.problem["size"])}, abs=0.1)


@pytest.mark.parametrize("query", [{"miles": 5e4, "year": 2010, "fuel": "steam"}, {"miles": 1e9}, {"year": 2020}])
def test_adjustments_sum_to_the_shift(query):
    answer = samples.load_car_engine(100, **ADDITIVE_CONFIG).solve(query)
    for match, adaptation in zip(answer.matches, answer.proposal.adaptations, strict=True):
        shift = sum(adjustment.amount for adjustment in adaptation.adjustments)
        assert match.case.solution["price"] + shift == pytest.approx(adaptation.solution["price"])
        assert {adjustment.cause for adjustment in adaptation.adjustments} <= set(query)


def test_score_shift_can_change_the_class():
    engine = samples.load_car_engine(300, "verdict", **ADDITIVE_CONFIG)
    answer = engine.solve(
        {"miles": 8000, "year": 2023, "fuel": "electric"}, where={"verdict": "cheap", "miles": {"ge": 7e4}}
    )
    assert answer.solution == {"verdict": "dear"}


def test_leave_one_out_residuals_match_the_noise():
    table = samples.load_car_engine(200).cases.table
    model = AdditiveModel(table, table.schema.problem, table.cells[:, 4:], [slice(0, 1)])
    assert model.residuals.std() == pytest.approx(300, rel=0.2)  # the standard deviation of the generated noise


def test_unknown_attribute_raises_at_load():
    with pytest.raises(cbrkit.ConfigError, match="did you mean 'miles'"):
        samples.load_car_engine(reuse={"adapt": [{"use": "additive", "attributes": ["mils"]}]})
