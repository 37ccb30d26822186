import pytest

from tests.learning import samples


@pytest.mark.parametrize("target", ["price", "verdict"])
@pytest.mark.parametrize("overrides", [{}, {"reuse": {"weights": "triangular"}}, {"reuse": {"adapt": ["additive"]}}])
def test_choose_k_equals_evaluating_each_k(target, overrides):
    engine = samples.load_car_engine(80, target, problem={"year": "integer", "fuel": "category"}, **overrides)
    choice = engine.choose_k([1, 4, 9])
    assert choice.scores == pytest.approx({k: engine.evaluate(k=k).score for k in (1, 4, 9)})
    assert choice.scores[choice.k] == max(choice.scores.values())
