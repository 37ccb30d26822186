"""Prequential (test-then-learn) evaluation: an engine starts empty, and solves each case before it learns it."""

from collections.abc import Callable, Sequence
from typing import Protocol, Unpack

import numpy as np

from cbrkit.cases import CaseBase, Table
from cbrkit.config import ResolvedConfig
from cbrkit.core import Ints, QueryError
from cbrkit.core.progress import track_progress
from cbrkit.cycle import QueryOptions
from cbrkit.io.parsing.tables import parse_cases
from cbrkit.learning.evaluation.hold_out import HoldOutKeys
from cbrkit.learning.evaluation.scoring import Predictions, extract_solution_cells, resolve_costs, with_unseen_values
from cbrkit.retrieve import Matches
from cbrkit.reuse import Proposal
from cbrkit.store.repository import CaseRepository
from cbrkit.store.row_keys import RowKeys
from cbrkit.store.store import Memory

MIN_RETUNE_CASE_COUNT = 16


class Prediction(Protocol):
    """The part of an `Answer` that is scored."""

    @property
    def proposal(self) -> Proposal: ...
    @property
    def matches(self) -> Matches: ...


class OnlineLearner(Protocol):
    """The part of an `Engine` that prequential evaluation calls."""

    def solve(self, query: object, k: int | None = None, **options: Unpack[QueryOptions]) -> Prediction: ...
    def learn(self, problem: object, solution: object, *, id: object, info: object) -> object: ...


type LearnerFactory = Callable[[ResolvedConfig, CaseRepository], OnlineLearner]


def list_stream_batches(rows: Ints, keys: HoldOutKeys, max_count: int | None) -> list[Ints]:
    """Cut the first `max_count` of `rows` into batches: of equal times, in order; else of one group; else of one."""
    if keys.times is not None:
        rows = rows[~np.isnan(keys.times[rows])]
        ranks = keys.times[rows]
    else:
        groups = rows if keys.groups is None else keys.groups[rows]
        _, first_indices, indices = np.unique(groups, return_index=True, return_inverse=True, equal_nan=False)
        ranks = first_indices[indices]
    order = np.argsort(ranks, kind="stable")[:max_count]
    return np.split(rows[order], np.flatnonzero(np.diff(ranks[order])) + 1)


def predict_prequential(
    create_learner: LearnerFactory,
    resolved_config: ResolvedConfig,
    cases: CaseBase,
    batches: Sequence[Ints],
    k: int | None,
    options: QueryOptions,
    *,
    retune: Callable[[CaseBase], ResolvedConfig] | None,
) -> tuple[Predictions, Table]:
    """Return the predictions for the rows of `batches`, and a table that decodes them.

    All cases of a batch are solved before any is learned. The config's retention policy applies.
    `retune` is called on the retained cases at the start, and each time that the length of the stream has doubled.
    """
    schema = cases.schema
    table = cases.table
    empty_cases = parse_cases([], schema, resolved_config.config.read)
    repository = CaseRepository(empty_cases, RowKeys(empty_cases.ids, schema.id, None), Memory().open())
    learner = create_learner(resolved_config, repository)
    rows = np.concatenate(batches)
    predicted = table.blank(len(rows))
    nearest_distances = np.ones(len(rows))
    start = next_retune_index = 0
    with track_progress("Streaming", len(rows)) as advance:
        for batch in batches:
            if retune and start >= next_retune_index:
                learner = create_learner(retune(repository.sync()), repository)
                next_retune_index = max(2 * start, MIN_RETUNE_CASE_COUNT)
            records = enumerate((table.record(row, schema.problem) for row in batch.tolist()), start)
            problems = {
                index: record for index, record in records if any(value is not None for value in record.values())
            }
            infos = {index: table.record(int(rows[index]), schema.info) for index in problems}
            for index, problem in problems.items():
                try:
                    answer = learner.solve(problem | infos[index], k, **options)  # a filter may read the info
                except QueryError:  # the options are valid, so the case lacks every compared value or a filter's input
                    continue
                if answer and (solution := answer.proposal.solution):
                    nearest_distances[index] = answer.matches.neighbours.distances.min()
                    for attribute in schema.solution:
                        predicted.cells[index, attribute.slot] = predicted.encode(attribute, solution[attribute.name])
            for index, problem in problems.items():
                row = int(rows[index])
                learner.learn(problem, table.record(row, schema.solution), id=cases.get_id(row), info=infos[index])
            start += len(batch)
            advance(len(batch))
    unseen_values: list[object] = []
    y_true = extract_solution_cells(table.take(rows), unseen_values)
    y_pred = extract_solution_cells(predicted, unseen_values)
    costs = resolve_costs(resolved_config.config.reuse, table)
    predictions = Predictions(rows, y_true, y_pred, np.full(y_true.shape, np.nan), nearest_distances, costs)
    return predictions, with_unseen_values(table, unseen_values)
