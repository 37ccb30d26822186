"""Answers held-out cases, and fits the models of confidence to the results."""

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property

import numpy as np

from cbrkit.cases import Attribute, Table
from cbrkit.core import Bools, Floats, Ints, Lock
from cbrkit.core.cache import BoundedCache
from cbrkit.cycle import Cycle
from cbrkit.learning.confidence.class_model import ClassModel, predict_probabilities
from cbrkit.learning.confidence.conformal import IntervalModel, SetModel
from cbrkit.learning.confidence.query_patterns import MAX_QUERY_PATTERNS, mask_attributes, mask_solutions
from cbrkit.learning.confidence.votes import VoteTable, get_vote_form
from cbrkit.learning.evaluation.splits import EvaluationSplit
from cbrkit.retrieve import Request
from cbrkit.retrieve.retriever import NearestCases
from cbrkit.reuse.confidence import decode_label
from cbrkit.revise.cells import round_cells

type SplitFactory = Callable[[Cycle, int], Iterable[EvaluationSplit]]
"""Takes a cycle and a maximum number of queries, and returns splits of the cycle's cases."""
type ClassCounts = dict[str, dict[Hashable, int]]

MAX_QUERIES = 4000
MAX_PATTERN_QUERIES = 1000  # for a pattern other than the config's: there may be many
MAX_SLOW_QUERIES = 500
SLOW_TYPES = frozenset({"graph", "sequence"})  # no index prunes their measures
MAX_SAMPLE_SIZE = 100_000
RARELY_MISSING_SHARE = 0.05


class PatternModels:
    """The models for queries with the same k, weights, relative filter and missing attributes."""

    def __init__(self, votes: VoteTable, true_values: dict[str, list[Hashable]], class_counts: ClassCounts) -> None:
        self._class_counts = class_counts
        self._votes = votes
        self._true_values = true_values
        self.class_models = {
            name: ClassModel(counts, votes.get_class_votes(name), true_values[name])
            for name, counts in class_counts.items()
        }

    @cached_property
    def set_models(self) -> dict[str, SetModel]:
        set_models = {}
        for name, model in self.class_models.items():
            votes, groups = self._votes.get_class_votes(name), [(model, self._votes.voted_rows)]
            probabilities = predict_probabilities(self._class_counts[name], votes, groups)
            set_models[name] = SetModel(probabilities, self._true_values[name])
        return set_models

    @cached_property
    def interval_models(self) -> dict[str, IntervalModel]:
        votes = self._votes
        return {
            name: IntervalModel(
                round_cells(votes.schema.by_name[name], numbers) - np.array(self._true_values[name], float),
                votes.spreads[name],
            )
            for name, numbers in votes.numbers.items()
        }


class Calibration:
    """The models of one revision of the cases, fitted on demand and once for each query pattern."""

    def __init__(self, cycle: Cycle, create_splits: SplitFactory) -> None:
        self.cycle = cycle
        self.cases = cycle.cases
        self.reuser = cycle.phases.reuser
        self._create_splits = create_splits
        self._models_by_pattern = BoundedCache[Hashable, PatternModels](MAX_QUERY_PATTERNS)
        self._models_by_query_key = BoundedCache[Hashable, PatternModels](MAX_QUERY_PATTERNS)
        self._lock = Lock()

    def get_models(self, request: Request, query_cells: Floats) -> PatternModels:
        """Return the models for one query's row of cells."""
        is_missing = np.isnan(query_cells)
        settings = (
            request.k,
            request.weights and repr(request.weights),
            request.where.relative_part.conditions if request.where else (),
        )
        query_key = is_missing.tobytes(), settings
        if models := self._models_by_query_key.get(query_key):
            return models
        with self._lock:
            missing_mask = is_missing & self._is_rarely_missing
            models = self._models_by_pattern.get_or_compute(
                (missing_mask.tobytes(), settings), lambda: self._fit_models(request, missing_mask)
            )
        return self._models_by_query_key.put(query_key, models)

    def group_queries(self, queries: Table, rows: Ints) -> list[Ints]:
        """Split `rows` of `queries` into groups that have the same models."""
        with self._lock:
            missing_masks = np.isnan(queries.cells[:, self._is_rarely_missing][rows])
        if not missing_masks.any():
            return [rows] if len(rows) else []
        patterns = np.unique(np.packbits(missing_masks, axis=1), axis=0, return_inverse=True)[1].ravel()
        return np.split(rows[np.argsort(patterns, kind="stable")], np.bincount(patterns).cumsum()[:-1])

    @cached_property
    def class_counts(self) -> ClassCounts:
        """For each categorical attribute, the number of sampled cases in each class, the largest first."""
        table = self.cases.table
        rows = self._sample_rows[self.cases.solved(self._sample_rows)]
        class_counts = {}
        for attribute in table.schema.solution:
            if not attribute.numeric:
                codes, first_indices, counts = np.unique(
                    table.cells[rows, attribute.slot], return_index=True, return_counts=True
                )
                order = np.lexsort((first_indices, -counts))  # codes depend on how the cases arrived
                labels = (decode_label(table, attribute, code) for code in codes[order].tolist())
                class_counts[attribute.name] = dict(zip(labels, counts[order].tolist(), strict=True))
        return class_counts

    @cached_property
    def _sample_rows(self) -> Ints:
        return self.cases.sample(MAX_SAMPLE_SIZE, 0)

    @cached_property
    def _is_rarely_missing(self) -> Bools:
        """The problem attributes that the held-out cases must have masked to resemble a query without them."""
        rows = self._sample_rows[:: len(self._sample_rows) // MAX_QUERIES + 1]
        mask = np.isnan(self.cases.table.cells[rows]).sum(axis=0) < RARELY_MISSING_SHARE * len(rows)
        mask[len(self.cases.schema.problem) :] = False
        return np.asarray(mask)

    @cached_property
    def _splits(self) -> list[EvaluationSplit]:
        if not self.cases.solved(self._sample_rows).any():
            return []
        is_slow = type(self.cycle.phases.retriever) is not NearestCases or any(
            attribute.type.name in SLOW_TYPES for attribute in self.cases.schema.problem
        )
        return list(self._create_splits(self.cycle, MAX_SLOW_QUERIES if is_slow else MAX_QUERIES))

    def _fit_models(self, request: Request, missing_mask: Bools) -> PatternModels:
        """Answer the held-out cases as queries that lack the attributes in `missing_mask`."""
        schema = self.cases.schema
        # With the configured k, each split keeps its own, which may have been tuned on its training cases.
        overrides = {} if request.k == self.cycle.phases.retriever.k else {"k": request.k}
        # A call's constant conditions select a population for one query. Relative ones change how all are answered.
        where = self.cycle.where
        if request.where and request.where.query_attributes:
            where = where.extend(request.where.relative_part) if where else request.where.relative_part
        stride = 1
        if where != self.cycle.where or overrides or request.weights or missing_mask.any():
            stride = max(sum(len(split.queries) for split in self._splits) // MAX_PATTERN_QUERIES, 1)
        tables = [split.queries.take(slice(None, None, stride)) for split in self._splits]
        votes = VoteTable(schema, sum(map(len, tables)))
        start = 0
        for split, table in zip(self._splits, tables, strict=True):
            left_out = None if split.left_out is None else split.left_out[::stride]
            split_request = split.request(weights=request.weights, where=where, **overrides)
            _add_votes(votes, start, split.cycle, mask_attributes(table, missing_mask), split_request, left_out)
            start += len(table)
        true_values = {
            attribute.name: [value for table in tables for value in _list_true_values(table, attribute)]
            for attribute in schema.solution
        }
        return PatternModels(votes, true_values, self.class_counts)


def _add_votes(
    votes: VoteTable, start: int, cycle: Cycle, queries: Table, request: Request, left_out: Ints | None
) -> None:
    """Store the votes of `queries` from the row `start`. No reviser runs, and no rejection applies."""
    request = request._replace(form=get_vote_form(queries.schema, request))
    cycle, left_out = cycle.create_batch_cycle(left_out)
    rows = cycle.search.select_valid_queries(queries, request, {})[0]
    queries = mask_solutions(queries.take(rows))
    with cycle.stream_chunks(request):
        for chunk in cycle.retrieve(queries, request, None if left_out is None else left_out[rows]):
            votes.add_candidates(cycle, request, queries.take(chunk.positions), start + rows[chunk.positions], chunk)


def _list_true_values(table: Table, attribute: Attribute) -> list[Hashable]:
    """Return a number's cells, or else the labels."""
    cells = table.cells[:, attribute.slot]
    if attribute.numeric:
        return list(cells.tolist())
    codes, inverse = np.unique(cells, return_inverse=True)
    labels = [decode_label(table, attribute, code) for code in codes.tolist()]
    return [labels[index] for index in inverse.tolist()]
