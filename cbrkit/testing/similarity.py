"""The contracts of attribute types, measures and aggregates."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from cbrkit.cases import AttributeType, Quantity
from cbrkit.config.attributes import Declaration
from cbrkit.engine import Engine, load
from cbrkit.similarity import Measure, Pairwise
from cbrkit.similarity.aggregates import Aggregate
from cbrkit.testing.assertions import assert_close, assert_true, check_contract
from cbrkit.testing.datasets import cars

INVALID_INPUTS: Sequence[object] = (
    "",
    "?!",
    "[",
    "{}",
    "1, x",
    -1,
    0.5,
    True,
    b"\xff",
    [],
    [None],
    [[1], "a"],
    {},
    {"a": 1},
    object(),
)
CASE_COUNT = 200
NEIGHBOUR_COUNT = 7
SAMPLES_BY_PYTHON_TYPE: dict[type, Sequence[object]] = {
    float: (0.25, 1, 2.5, "7", 40, 41.5, 900),
    int: (1, 2, "3", 12, 40, 41, 900),
    bool: (True, "no"),
}
TEXT_SAMPLES = ("red", "Dark red", "green", "blue", "a much longer label", "grün")


def get_type_samples(type: AttributeType) -> Sequence[object]:
    """Return the samples of the first example that `type` accepts, or else default values of its JSON type."""
    for samples in (*(example.get("samples") for example in type.examples), type.declared()):
        with suppress(ValueError):
            if samples and all(type.read(sample) is not None for sample in samples):
                return samples
    return SAMPLES_BY_PYTHON_TYPE.get(type.python_type, TEXT_SAMPLES)


def check_type(type: AttributeType, samples: Sequence[object] | None = None) -> None:
    """Check that an attribute type meets its contracts.

    Args:
        type: The plugin.
        samples: Some values, as users write them. By default, those of its `examples`.

    Raises:
        ConformanceError: The type violates a contract.

    Example:
        >>> check_type(AttributeType.model_validate("integer"), [1, "2", 30])
    """
    samples = samples or get_type_samples(type)
    with check_contract(type, "read its samples (give some under `samples` in `examples`)"):
        values = [type.parse(sample) for sample in samples]
        keys = [type.key(value) for value in values]
        assert_true(len(set(keys)) > 1, "they are all one value")
    with check_contract(type, "take its own values, and their JSON, as the same values"):
        for value, key in zip(values, keys, strict=True):
            stored = json.loads(json.dumps(type.plain(value), allow_nan=False))
            for form in (value, stored):
                assert_true(type.key(type.parse(form)) == key, f"{value!r} came back as {type.parse(form)!r}")
            if isinstance(type, Quantity):
                assert_true(type.key(type.from_number(type.to_number(value))) == key, f"{value!r} changed as a number")
    with check_contract(type, "refuse what it cannot read with a ValueError"):
        for invalid_input in INVALID_INPUTS:
            with suppress(ValueError):
                if (value := type.read(invalid_input)) is not None:
                    hash(type.key(value))
    with check_contract(type, "work with its default measure, through the store"):
        engine = _load_engine({"type": type}, samples[1:])
        engine.learn({"value": samples[0], "other": 0}, {"label": "new"}, id="new")
        assert_true(type.key(engine.cases["new"].problem["value"]) == keys[0], "a learned value changed")
        _assert_index_is_exact(engine, samples)


def check_measure(measure: Any, type: object = "category", samples: Sequence[object] | None = None) -> None:
    """Check that a measure meets its contracts.

    Args:
        measure: The plugin, its config, or a function (query, case) -> similarity.
        type: The attribute's type, as YAML declares it.
        samples: Some values of that type. By default, those of its `examples`.

    Raises:
        ConformanceError: The measure violates a contract.

    Example:
        >>> check_measure(lambda query, case: float(query == case), "category", ["a", "b", "c"])
    """
    keys = dict(type) if isinstance(type, dict) else {"type": type}
    declaration = Declaration.model_validate(keys | {"measure": measure})
    assert declaration.type is not None
    assert declaration.measure is not None
    measure, samples = declaration.measure, samples or get_type_samples(declaration.type)
    scope = f"any two values of {declaration.type.label} (an example's `type` names another)"
    with check_contract(measure, f"give a similarity from 0 to 1, the same each time, for {scope}"):
        engine = _load_engine(declaration, samples)
        first, second = (_compute_similarities(engine, samples) for _ in range(2))
        assert_close(second, first, "the second result")
    with check_contract(measure, "give the same similarity in each of its forms"):
        _assert_forms_agree(engine, measure, samples)
    with check_contract(measure, "let the index find what a scan finds (check its bounds)"):
        _assert_index_is_exact(engine, samples)
    with check_contract(measure, "depend on the live cases alone (if `bind` reads them, say so with `fitted`)"):
        half = len(samples) // 2
        changed_engine = _load_engine(declaration, samples[:half], count=half)
        _compute_similarities(changed_engine, samples)
        for index, sample in enumerate(samples[half:], half):
            changed_engine.learn({"value": sample, "other": 0}, {"label": "new"}, id=str(index))
        changed_engine.forget("0")
        live_cases = [{"id": id, "label": "new", **case.problem} for id, case in changed_engine.cases.items()]
        fresh_engine = load(_build_config(declaration), cases=live_cases)
        assert_close(
            _compute_similarities(changed_engine, samples),
            _compute_similarities(fresh_engine, samples),
            "the result after `learn` and `forget`",
        )


def _build_config(declaration: object) -> dict[str, Any]:
    return {"id": "id", "problem": {"value": declaration, "other": "number"}, "solution": {"label": "category"}}


def _load_engine(declaration: object, samples: Sequence[object], count: int = CASE_COUNT) -> Engine:
    """Load cases that repeat the samples, with some missing values, beside a number."""
    others = np.random.default_rng(0).random(count).tolist()
    values = [*samples, None] * count
    cases = [
        {"id": index, "value": values[index], "other": other, "label": "old"} for index, other in enumerate(others)
    ]
    return load(_build_config(declaration), cases=cases)


def _compute_similarities(engine: Engine, samples: Sequence[object]) -> list[dict[str, float]]:
    """Return, for each sample, its similarity to each case."""
    cases, metric = engine.cases, engine.context.get_cycle().search.metric
    query_indices, ids = np.zeros(len(cases), np.intp), cases.ids_of(cases.rows)
    scores = (
        1 - metric.distances(cases.table.query({"value": value}).table, query_indices, cases.rows) for value in samples
    )
    return [dict(zip(ids, row.tolist(), strict=True)) for row in scores]


def _assert_forms_agree(engine: Engine, measure: Measure, samples: Sequence[object]) -> None:
    comparer, type = engine.context.get_cycle().search.metric.comparer(0), engine.schema.problem[0].type
    forms = [comparer.similarity] if isinstance(comparer, Pairwise) else []
    if measure.__class__.similarity is not Measure.similarity and not forms:
        forms.append(measure.similarity)
    stored = {id: case.problem["value"] for id, case in list(engine.cases.items())[: len(samples)]}
    for sample, scores in zip(samples, _compute_similarities(engine, samples), strict=True):
        for similarity in forms:
            for id, value in stored.items():
                expected = float(similarity(type.parse(sample), value))
                assert_close(scores[id], expected, f"the fast form for {sample!r} and {value!r}")


def _assert_index_is_exact(engine: Engine, samples: Sequence[object]) -> None:
    queries = [{"value": sample, "other": other} for sample in samples for other in (None, 0.3)]
    _assert_retrieval_equals_scan(engine, queries)


def _assert_retrieval_equals_scan(engine: Engine, queries: Sequence[dict[str, Any]]) -> None:
    cases, metric = engine.cases, engine.context.get_cycle().search.metric
    batch = engine.retrieve_many(queries, NEIGHBOUR_COUNT)
    assert_true(not batch.errors, f"a query was refused: {batch.errors}")
    for query, batch_distances in zip(queries, batch.distances.tolist(), strict=True):
        all_distances = metric.distances(cases.table.query(query).table, np.zeros(len(cases), np.intp), cases.rows)
        single_distances = [match.distance for match in engine.retrieve(query, NEIGHBOUR_COUNT)]
        for actual in (single_distances, batch_distances):
            assert_close(
                actual, np.sort(all_distances)[:NEIGHBOUR_COUNT].tolist(), f"the list of distances from {query!r:.100}"
            )


def check_aggregate(aggregate: Aggregate) -> None:
    """Check that an aggregate is the power mean that it declares, because the index relies on that.

    Args:
        aggregate: The plugin.

    Raises:
        ConformanceError: The aggregate violates a contract.

    Example:
        >>> check_aggregate(Aggregate.model_validate("mean"))
    """
    rng = np.random.default_rng(0)
    distances, weights = rng.random((50, 4)), rng.integers(1, 4, (50, 4)) * np.array([1.0, 1, 1, 0])
    with check_contract(aggregate, "be the weighted mean of its `power`, which is 1 or more"):
        power = aggregate.power
        assert_true(power >= 1, f"the power is {power}")
        if power == math.inf:
            expected = (weights * distances).max(axis=1) / weights.max(axis=1)
        else:
            expected = np.average(distances**power, axis=1, weights=weights) ** (1 / power)
        assert_close(aggregate.total(distances, weights).tolist(), expected.tolist(), "the total")
    with check_contract(aggregate, "split a distance into parts that add up to it"):
        assert_close(aggregate.parts(distances, weights).sum(axis=1).tolist(), expected.tolist(), "their sum")
    with check_contract(aggregate, "let the index find what a scan finds"):
        config = cars()
        queries = [{name: case[name] for name in config["problem"]} for case in config["cases"][:10]]
        _assert_retrieval_equals_scan(load(config | {"retrieve": {"aggregate": aggregate}}), queries)
