import pydantic
import pytest

import cbrkit
from cbrkit import Proposal

DRUGS = {
    "cases": [
        {"weight": 70, "allergies": None, "drug": "penicillin", "dose": 500},
        {"weight": 72, "drug": "penicillin", "dose": 700},
        {"weight": 74, "drug": "penicillin", "dose": 600},
        {"weight": 76, "drug": "macrolide", "dose": 250},
        {"weight": 78, "drug": "macrolide", "dose": 350},
        {"weight": 90, "drug": "quinolone", "dose": 400},
    ],
    "problem": {"weight": "number", "allergies": {"type": "set", "weight": 0}},
    "solution": {"drug": "category", "dose": "integer"},
    "retrieve": {"k": 6},
    "reuse": {"weights": "uniform"},
}
ALLERGY_CONSTRAINT = {"require": "solution.drug not in query.allergies", "because": "the patient is allergic"}
DOSE_CONSTRAINT = {"require": "solution.dose <= 5 * query.weight", "repair": {"dose": "5 * query.weight"}}


def solve_with_revisers(revise, allergies=(), weight=70, **overrides):
    """Return the answer of `solve`, after asserting that `solve_many` agrees."""
    engine = cbrkit.load(DRUGS | {"revise": revise} | overrides)
    query = {"weight": weight, "allergies": allergies}
    answer = engine.solve(query)
    batch = engine.solve_many([query, query])
    assert batch[1].solution == answer.solution
    assert batch[1].reason == answer.reason
    if answer.solution is not None:
        assert [column[1] for column in batch.solutions.values()] == list(answer.solution.values())
    assert batch.answered[1] == (answer.solution is not None)
    return answer


def test_valid_proposal_is_unchanged():
    answer = solve_with_revisers([ALLERGY_CONSTRAINT])
    assert answer.solution == {"drug": "penicillin", "dose": 600}
    assert answer.proposal.remarks == ()


def test_fallback_averages_the_numbers_of_its_class():
    answer = solve_with_revisers([ALLERGY_CONSTRAINT], ["Penicillin"])
    assert answer.solution == {"drug": "macrolide", "dose": 300}
    assert "drug 'penicillin', dose 600 was passed over: the patient is allergic" in str(answer.explain())


def test_neighbours_with_zero_weight_are_candidates():
    answer = solve_with_revisers([ALLERGY_CONSTRAINT], ["penicillin"], reuse="vote")
    assert answer.solution == {"drug": "macrolide", "dose": 300}


def test_nearest_falls_back_to_complete_solutions():
    answer = solve_with_revisers([ALLERGY_CONSTRAINT], ["penicillin"], reuse="nearest")
    assert answer.solution == {"drug": "macrolide", "dose": 250}


def test_candidates_are_adapted():
    reuse = {"weights": "uniform", "adapt": {"multiply": {"dose": 2}}}
    answer = solve_with_revisers([ALLERGY_CONSTRAINT], ["penicillin"], reuse=reuse)
    assert answer.solution == {"drug": "macrolide", "dose": 600}


def test_engine_abstains_if_all_candidates_are_vetoed():
    answer = solve_with_revisers([ALLERGY_CONSTRAINT], ["penicillin", "macrolide", "quinolone"])
    assert answer.solution is None
    assert "the patient is allergic; so were the other 2" in answer.reason


def test_otherwise_abstain_tries_no_fallback():
    answer = solve_with_revisers([ALLERGY_CONSTRAINT | {"otherwise": "abstain"}], ["penicillin"])
    assert answer.reason == "the patient is allergic"


def test_repair_changes_the_value_and_adds_a_remark():
    answer = solve_with_revisers([DOSE_CONSTRAINT])
    assert answer.solution == {"drug": "penicillin", "dose": 350}
    assert answer.proposal.remarks == (
        "dose 600 was repaired to dose 350: solution.dose <= 5 * query.weight must hold",
    )


def test_repair_that_rounds_beyond_the_limit_fails():
    answer = solve_with_revisers([DOSE_CONSTRAINT], weight=70.1)
    assert answer.solution == {"drug": "macrolide", "dose": 300}


def test_integer_mean_is_checked_after_rounding():
    cases = [{"weight": 70, "allergies": None, "drug": "a", "dose": dose} for dose in (10, 11, 11)]
    answer = solve_with_revisers([{"require": "solution.dose < 11"}], cases=cases)
    assert answer.solution is None


def test_fallback_must_pass_the_earlier_constraints():
    max_dose = {"use": "bounds", "max": 450, "otherwise": "next"}
    answer = solve_with_revisers([ALLERGY_CONSTRAINT, max_dose], ["macrolide"])
    assert answer.solution == {"drug": "quinolone", "dose": 400}


def test_later_repair_cannot_violate_a_constraint():
    drug_repair = {"require": "solution.drug != 'penicillin'", "repair": {"drug": "macrolide"}}
    answer = solve_with_revisers([ALLERGY_CONSTRAINT, drug_repair], ["macrolide"])
    assert answer.solution["drug"] == "quinolone"
    assert "a later repair breaks" in solve_with_revisers([DOSE_CONSTRAINT, {"use": "bounds", "min": 500}]).reason


def test_unknown_result_fails_by_default():
    assert "cannot be checked without allergies" in solve_with_revisers([ALLERGY_CONSTRAINT], None).reason
    answer = solve_with_revisers([ALLERGY_CONSTRAINT | {"unknown": "pass"}], None)
    assert answer.solution["drug"] == "penicillin"
    answer = solve_with_revisers([ALLERGY_CONSTRAINT | {"when": "query.weight > 100"}], None)
    assert answer.solution["drug"] == "penicillin"


def test_bounds_clip_by_default():
    answer = solve_with_revisers([{"use": "bounds", "max": 550}])
    assert answer.solution["dose"] == 550


def test_bounds_can_abstain():
    answer = solve_with_revisers([{"use": "bounds", "min": 650, "otherwise": "abstain"}])
    assert answer.reason == "dose 600 is below the minimum of 650"


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (None, ("penicillin", 600)),
        (True, ("penicillin", 600)),
        (False, ("macrolide", 300)),
        ("it fails the simulation", ("macrolide", 300)),
        ({"dose": "550"}, ("penicillin", 550)),
        (Proposal.abstain("no"), ()),
    ],
)
def test_function_result_accepts_repairs_or_vetoes(result, expected):
    answer = solve_with_revisers([lambda query, solution: result if solution["drug"] == "penicillin" else None])
    assert tuple((answer.solution or {}).values()) == expected


def test_function_receives_the_solution_model_once_per_query():
    class Prescription(pydantic.BaseModel):
        drug: str
        dose: int

    simulated_weights = []

    def simulate_dose(query, solution):
        simulated_weights.append(query["weight"])
        return solution.model_copy(update={"dose": solution.dose + 1})

    engine = cbrkit.load(DRUGS | {"solution": Prescription, "revise": simulate_dose})
    assert [answer.solution.dose for answer in engine.solve_many([{"weight": 70}, {"weight": 71}])] == [601, 601]
    assert simulated_weights == [70, 71]


@pytest.mark.parametrize("function", [lambda *_: 1 / 0, lambda *_: {"dose": "much"}, lambda *_: 3.5])
def test_failing_function_raises_plugin_error(function):
    with pytest.raises(cbrkit.PluginError, match="the reviser '<lambda>'"):
        solve_with_revisers([function])


def test_constraints_are_checked_at_load():
    with pytest.raises(cbrkit.ConfigError, match=r"revise\.0: .*unknown name 'case'"):
        solve_with_revisers([{"require": "case.dose > 1"}])


def test_mutated_proposal_is_revalidated():
    class MutatingReviser(cbrkit.Reviser):
        def revise(self, query, proposal, neighbours):
            proposal.solution["y"] = -1
            return proposal

    config = {"cases": [{"x": 1, "y": 5}], "problem": {"x": "number"}, "solution": {"y": "number"}}
    engine = cbrkit.load(config | {"revise": [{"require": "solution.y > 0"}, MutatingReviser()]})
    assert "solution.y > 0 must hold" in engine.solve({"x": 1}).reason
