"""The contracts of the plugins of the four phases."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from cbrkit.cases import Case
from cbrkit.core import ConfigError, Plugin
from cbrkit.engine import Answer, Engine, load
from cbrkit.explain.serialization import serialize_values
from cbrkit.retain import Policy
from cbrkit.retrieve import Retriever
from cbrkit.reuse import Adapter, Reuser, Vote
from cbrkit.revise import Reviser
from cbrkit.testing.assertions import ConformanceError, assert_close, assert_true, check_contract
from cbrkit.testing.datasets import cars

MAX_HELD_OUT_CASES = 12
DATA_KEYS = ("cases", "id", "read", "problem", "solution", "info")
ID_COLUMN = "case id"

type ConfigMapping = Mapping[str, Any]


class _PluginHarness:
    """An engine that uses the plugin, with held-out cases and queries."""

    def __init__(self, config: ConfigMapping) -> None:
        self.config = {key: value for key, value in config.items() if key != "cases"} | {"id": ID_COLUMN}
        all_cases = list(load({key: config[key] for key in DATA_KEYS if key in config}).cases.values())
        held_out_count = max(min(MAX_HELD_OUT_CASES, len(all_cases) // 3), 1)
        self.held_out_cases = all_cases[:held_out_count]
        self.cases = all_cases[held_out_count:]
        full_queries = [dict(case.problem) for case in self.held_out_cases + self.cases[:2]]
        partial_queries = [  # these often tie
            {name: value} for query in full_queries[:2] for name, value in query.items() if value is not None
        ]
        self.queries = full_queries + partial_queries
        self.engine = self.load_engine(self.cases)

    def load_engine(self, cases: Iterable[Case]) -> Engine:
        records = [{ID_COLUMN: case.id, **dict(case.problem), **dict(case.solution), **case.info} for case in cases]
        return load(self.config, cases=records)

    def solve_queries(self, engine: Engine) -> list[object]:
        return [engine.solve(query).to_json()["solution"] for query in self.queries]


def _iter_harnesses(plugin: Plugin, overrides: ConfigMapping, config: ConfigMapping | None) -> Iterator[_PluginHarness]:
    """Yield a harness for `config`, or else for each solution of the used cars that the plugin accepts."""
    config_errors = []
    base_configs = [config] if config else [cars("price"), cars("verdict"), cars("verdict", "price")]
    for base_config in base_configs:
        try:
            harness = _PluginHarness({**base_config, **overrides})
        except ConfigError as error:
            config_errors.append(error)
        else:
            yield harness
    if len(config_errors) == len(base_configs):
        raise ConformanceError(
            f"{plugin.label} must suit the used cars, or its example's `config`; but {config_errors[0]}"
        )


def check_retriever(retriever: Retriever, config: ConfigMapping | None = None) -> None:
    """Check that a retriever meets its contracts.

    Args:
        retriever: The plugin.
        config: A config with `problem`, `solution` and `cases`. By default, `cars("price")`.

    Raises:
        ConformanceError: The retriever violates a contract.

    Example:
        >>> check_retriever(Retriever.model_validate("nearest"))
    """
    for harness in _iter_harnesses(retriever, {"retrieve": retriever}, config or cars("price")):
        engine, queries = harness.engine, harness.queries
        reference = load(harness.config | {"retrieve": {"aggregate": retriever.aggregate}}, cases=engine.config.cases)
        with check_contract(retriever, "give at most k different cases, with their true distances"):
            results = [_retrieve_distances(engine, query) for query in queries]
            assert_true(any(results), "it finds nothing")
            for query, distances in zip(queries, results, strict=True):
                matches = engine.retrieve(query)
                assert_true(len(distances) == len(matches) <= retriever.k, f"it gave {matches}")
                true_distances = _retrieve_distances(reference, query, len(reference.cases))
                assert_close(distances, {id: true_distances[id] for id in distances}, "the distances")
        with check_contract(retriever, "give the same cases in a batch as one by one"):
            batch_ids = [[id for id in ids if id is not None] for ids in engine.retrieve_many(queries).ids]
            assert_close(batch_ids, [list(distances) for distances in results], "the batch")
        with check_contract(retriever, "honour the filter, and the case that is left out"):
            _assert_filter_is_applied(harness)
            _assert_left_out_is_excluded(engine)


def _retrieve_distances(engine: Engine, query: object, k: int | None = None) -> dict[str, float]:
    return {match.case.id: match.distance for match in engine.retrieve(query, k)}


def _assert_filter_is_applied(harness: _PluginHarness) -> None:
    engine = harness.engine
    name = engine.schema.problem[0].name
    excluded = next(value for value in engine.cases.column(name).values() if value is not None)
    for query in harness.queries:
        neighbours = engine.retrieve(query, where={name: {"ne": excluded}}).neighbours
        assert_true(excluded not in neighbours.values(name).tolist(), f"it gave a case whose {name} is {excluded!r}")


def _assert_left_out_is_excluded(engine: Engine) -> None:
    cycle, request = engine.context.prepare_request(None, {}, solving=False)
    rows = engine.cases.rows
    for candidates in cycle.retrieve(engine.cases.table.take(rows), request, rows):
        neighbours = candidates.settled(request.form)
        assert_true((neighbours.rows != rows[candidates.positions][neighbours.owners]).all(), "a case found itself")


def check_reuser(reuser: Reuser, config: ConfigMapping | None = None) -> None:
    """Check that a reuser meets its contracts.

    Args:
        reuser: The plugin.
        config: A config with `problem`, `solution` and `cases`. By default, `cars` with each solution that suits it.

    Raises:
        ConformanceError: The reuser violates a contract.

    Example:
        >>> check_reuser(Vote(), cars("verdict"))
    """
    for harness in _iter_harnesses(reuser, {"reuse": reuser}, config):
        _check_answers(reuser, harness)


def check_adapter(adapter: Adapter, config: ConfigMapping | None = None) -> None:
    """Check that an adapter meets its contracts, before the default vote.

    Args:
        adapter: The plugin.
        config: As for `check_reuser`.

    Raises:
        ConformanceError: The adapter violates a contract.

    Example:
        >>> check_adapter(Adapter.model_validate("additive"), cars("price"))
    """
    for harness in _iter_harnesses(adapter, {"reuse": Vote(adapt=(adapter,))}, config):
        _check_answers(adapter, harness)
        with check_contract(adapter, "explain by `adapt` what `adapt_many` does"):
            for query in harness.queries:
                _assert_adjustments_add_up(harness.engine.solve(query))


def _assert_adjustments_add_up(answer: Answer) -> None:
    for attribute in answer.query.table.schema.solution:
        if attribute.type.python_type is not float:
            continue
        for index, adaptation in enumerate(answer.proposal.adaptations):
            value = float(answer.matches.neighbours.cells(attribute)[index])
            for adjustment in adaptation.adjustments:
                if adjustment.attribute == attribute.name:
                    value = adjustment.value if adjustment.amount is None else value + adjustment.amount
            assert_close(adaptation.solution[attribute.name], value, f"the adapted {attribute.name}")


def check_reviser(reviser: Reviser, config: ConfigMapping | None = None) -> None:
    """Check that a reviser meets its contracts.

    Args:
        reviser: The plugin.
        config: As for `check_reuser`.

    Raises:
        ConformanceError: The reviser violates a contract.

    Example:
        >>> check_reviser(Reviser.model_validate({"require": "solution.price > 0"}), cars("price"))
    """
    for harness in _iter_harnesses(reviser, {"revise": [reviser]}, config):
        _check_answers(reviser, harness)


def _check_answers(plugin: Plugin, harness: _PluginHarness) -> None:
    engine, queries, schema = harness.engine, harness.queries, harness.engine.schema
    original_cells = engine.cases.table.cells.copy()
    names = ", ".join(attribute.name for attribute in schema.solution)
    hint = f"if it does not support the solution {names}, reject that in `check`, or give an example a `config`"
    with check_contract(plugin, f"give a whole solution, or abstain with a reason, also for a partial query ({hint})"):
        answers = [engine.solve(query) for query in queries]
        for answer in answers:
            assert_true(answer.solution is not None or answer.reason, "it abstained without a reason")
            assert_true(str(answer.explain()), "there is no explanation")
    with check_contract(plugin, "give each neighbour a part in `support`, adding up to 1"):
        for answer in answers:
            if (support := answer.proposal.support) is not None:
                assert_close(len(support), len(answer.matches), "its length")
                assert_close(float(np.sum(support)), 1, "its sum")
    with check_contract(plugin, "give the same answer each time, and change no case"):
        solutions = [answer.to_json()["solution"] for answer in answers]
        assert_true(np.array_equal(engine.cases.table.cells, original_cells, equal_nan=True), "the cases changed")
        assert_close(harness.solve_queries(engine), solutions, "the second round")
    with check_contract(plugin, "give the same solutions by its fast form as one by one"):
        batch = engine.solve_many(queries)
        for row, expected in enumerate(solutions):
            actual = serialize_values(schema, batch.table.record(row, schema.solution)) if batch.answered[row] else None
            assert_close(actual, expected, f"the batch's solution for {queries[row]!r:.200}")
    with check_contract(plugin, "depend on the live cases alone (if `bind` reads them, say so with `fitted`)"):
        for case in harness.held_out_cases[::2]:
            engine.learn(case.problem, case.solution, id=case.id, info=case.info)
        engine.forget(harness.cases[-1].id)
        fresh_engine = harness.load_engine(map(engine.cases.case, engine.cases.rows.tolist()))
        expected_solutions = harness.solve_queries(fresh_engine)
        assert_close(harness.solve_queries(engine), expected_solutions, "the answers after `learn` and `forget`")


def check_policy(policy: Policy, config: ConfigMapping | None = None) -> None:
    """Check that a retention policy meets its contracts.

    Args:
        policy: The plugin.
        config: As for `check_reuser`.

    Raises:
        ConformanceError: The policy violates a contract.

    Example:
        >>> check_policy(Policy.model_validate("no_duplicates"), cars("verdict"))
    """
    for harness in _iter_harnesses(policy, {"retain": policy}, config):
        with check_contract(policy, "make a decision that can be committed, and give its reason"):
            decisions = _learn_held_out_cases(harness, harness.engine)
            assert_true(all(reason for _, reason in decisions), "a reason is empty")
        with check_contract(policy, "decide from the cases and its notes alone"):
            second_engine = harness.load_engine(harness.cases)
            assert_close(_learn_held_out_cases(harness, second_engine), decisions, "the second engine's decisions")
            assert_close(len(second_engine.cases), len(harness.engine.cases), "its number of cases")
        with check_contract(policy, "handle a case base that is empty"):
            _learn_held_out_cases(harness, harness.load_engine([]))


def _learn_held_out_cases(harness: _PluginHarness, engine: Engine) -> list[tuple[bool, str]]:
    """Return (retained, the policy's reason) for each held-out case, and for two repeated ones."""
    decisions = []
    for index, case in enumerate(harness.held_out_cases + harness.held_out_cases[:2]):
        result = engine.learn(case.problem, case.solution, id=f"new {index}", info=case.info)
        decisions.append((result.retained, result.reason.partition("; the case lacks")[0]))
    return decisions
