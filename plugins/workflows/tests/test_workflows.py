import itertools
import random
import re
import runpy
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import yaml
from cbrkit_workflows import NewWorkflow, Rework, Workflow, WorkflowMeasure, WorkflowRules, WorkflowType
from cbrkit_workflows.measure import UpperBound

import cbrkit
from cbrkit.testing import check_plugin

PACKAGE_DIRECTORY = Path(__file__).parents[1]
CONFIG_PATH = PACKAGE_DIRECTORY / "example/recipes.yaml"
WORKFLOW_TYPE = WorkflowType(concepts=yaml.safe_load(CONFIG_PATH.read_text())["problem"]["sketch"]["concepts"])
parse = Workflow.parse


@pytest.fixture
def engine():
    return cbrkit.load(CONFIG_PATH, store={"use": "memory"})


def generate_workflows(count, seed):
    rng = random.Random(seed)
    tasks = ["chop", "fry", "fry#2", "boil", "simmer", "mix", "heat"]
    items = ["beef", "pork", "rice", "onion", "tomato", "meat", "salt"]
    for _ in range(count):
        steps = rng.sample(tasks, rng.randint(1, 5))
        links = [pair for pair in itertools.combinations(steps, 2) if rng.random() < 0.5]
        yield Workflow({step: rng.sample(items, rng.randint(0, 2)) for step in steps}, links)


@pytest.mark.parametrize("plugin", [WorkflowType, WorkflowMeasure, Rework, WorkflowRules, NewWorkflow])
def test_conformance(plugin):
    check_plugin(plugin)


def test_the_example_prints_what_the_readme_shows(capsys):
    runpy.run_path(str(PACKAGE_DIRECTORY / "example/cook.py"), run_name="__main__")
    assert (
        capsys.readouterr().out
        == re.search(r"```text\n(.*?)```", (PACKAGE_DIRECTORY / "README.md").read_text(), re.DOTALL)[1]
    )


def test_spellings_of_one_workflow_are_equal():
    graph = nx.DiGraph([("a", "b"), ("b", "c"), ("a", "c")])
    graph.nodes["a"]["items"] = ["Y", "x"]
    assert len({WORKFLOW_TYPE.parse(value) for value in ("a(x, y) > b > c", ["B -> c", " a(y)>b ; a(x)"], graph)}) == 1


def test_text_and_graph_round_trip():
    for workflow in generate_workflows(100, 0):
        reparsed = parse(str(workflow))
        assert reparsed.steps == workflow.steps
        assert reparsed.links == workflow.links
        assert WORKFLOW_TYPE.parse(workflow.graph()) == workflow


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("a > b > a", "cycle: a > b > a"),
        ("a(x > b", "is not a step"),
        ("a >", "is not a step"),
        (" ; ", "has 0 steps"),
        (">".join(map(str, range(300))), "1 to 200"),
        ("a" * 60_000, "at most 50,000"),
        ({"a": "b"}, "is not a workflow"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_workflow_is_rejected(value, message):
    with pytest.raises(ValueError, match=message):
        WORKFLOW_TYPE.parse(value)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("chop > serve", 1),
        ("heat(meat)", 1),
        ("serve > chop", 0.75),
        ("grill(pork)", (2 * 3 / 8 + 2 * 3 / 8) / 2),  # grill and fry are dry; pork and beef are meat
        ("juggle", 0),
    ],
)
def test_similarity_of_worked_examples(query, expected):
    case = parse("chop(onion) > fry(beef) > serve")
    assert WorkflowMeasure().similarity(parse(query), case, WORKFLOW_TYPE.taxonomy) == pytest.approx(expected)


def test_upper_bound_holds_and_self_similarity_is_one():
    measure = WorkflowMeasure()
    upper_bound = UpperBound(WORKFLOW_TYPE.taxonomy, 0.25)
    workflows = list(generate_workflows(40, 1))
    similarities = np.array(
        [[measure.similarity(query, case, WORKFLOW_TYPE.taxonomy) for case in workflows] for query in workflows]
    )
    assert (upper_bound(workflows, workflows[:9]) >= similarities[:, :9]).all()
    assert (upper_bound(workflows, workflows) >= similarities).all()
    assert np.diag(similarities) == pytest.approx(1)


def test_the_measure_takes_plain_graphs():
    chain = {"nodes": {"a": "fry", "b": "boil", "c": "fry"}, "edges": [["a", "b"], ["b", "c"]]}
    engine = cbrkit.load({"problem": {"g": {"type": "graph", "measure": "workflow"}}, "cases": [{"g": chain}]})
    query = {"nodes": {"x": "boil", "y": "serve"}, "edges": [["x", "y"]]}
    assert [engine.retrieve({"g": graph})[0].similarity for graph in (chain, query)] == pytest.approx([1, 0.75 * 0.5])


@pytest.mark.slow
def test_retrieval_equals_a_scan():
    stored_workflows = list(generate_workflows(600, 2))
    engine = cbrkit.load(
        {"problem": {"w": {"type": "workflow", "concepts": WORKFLOW_TYPE.concepts}}},
        cases={"w": [*map(str, stored_workflows)]},
    )
    for query in generate_workflows(5, 3):
        expected_similarities = sorted(
            (WorkflowMeasure().similarity(query, case, WORKFLOW_TYPE.taxonomy) for case in stored_workflows),
            reverse=True,
        )
        assert [match.similarity for match in engine.retrieve({"w": query})] == pytest.approx(expected_similarities[:5])


@pytest.mark.parametrize(
    ("sketch", "without", "plan"),
    [
        ("fry(pork) > simmer(tomato)", [], "chop(onion) > fry(pork) > simmer(tomato) > mix"),
        ("fry(beef) > simmer(tomato)", ["meat"], "chop(onion) > fry(lentils) > simmer(tomato) > mix"),
        ("fry(beef) > simmer(tomato)", ["protein"], "chop(onion) > fry > simmer(tomato) > mix"),
        ("fry(beef) > drain > simmer(tomato)", [], "chop(onion) > fry(beef) > drain > simmer(tomato) > mix"),
        ("fry(beef) > simmer(tomato, wine)", [], "chop(onion) > fry(beef) > simmer(tomato, wine) > mix"),
    ],
)
def test_rework(engine, sketch, without, plan):
    answer = engine.solve({"sketch": sketch, "without": without})
    assert answer.solution["plan"] == parse(f"{plan} > serve; boil(spaghetti) > mix")


def test_rework_removes_every_excluded_item(engine):
    for sketch in generate_workflows(30, 4):
        plan = (engine.solve({"sketch": sketch, "without": ["meat", "onion"]}).solution or {}).get("plan")
        assert plan is None or not plan.items & {"beef", "pork", "chicken", "onion"}


def test_the_reviser_adds_a_needed_step(engine):
    plan = engine.solve({"sketch": "chop(lettuce) > toss(rice)"}).solution["plan"]
    assert plan == parse("chop(lettuce, tomato) > toss(cheese) > serve; boil(rice) > toss")


def test_the_reviser_vetoes(engine):
    assert "lettuce must not go through" in engine.solve({"sketch": "fry(lettuce)"}).reason


def test_learned_plan_persists_and_is_retrieved_by_any_part(tmp_path):
    plan = "knead(flour) > rest > bake > serve"
    assert cbrkit.load(CONFIG_PATH, store=tmp_path / "s.sqlite").learn({"sketch": "bake"}, {"plan": plan}).retained
    engine = cbrkit.load(CONFIG_PATH, store=tmp_path / "s.sqlite")
    assert engine.solve({"sketch": "knead > rest"}).solution == {"plan": parse(plan)}
    assert not engine.learn({"sketch": "serve"}, {"plan": plan}).retained
