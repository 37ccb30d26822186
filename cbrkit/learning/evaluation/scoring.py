"""Prediction on evaluation splits, and scoring of the predictions."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from cbrkit.cases import Attribute, Table
from cbrkit.cases.blanks import BLANK_LABEL, are_cells_equal, get_solved_mask
from cbrkit.core import Floats, Ints
from cbrkit.cycle import BatchResult, solve_batch
from cbrkit.cycle.cycle import call_plugin
from cbrkit.learning.confidence.votes import has_vectorised_votes
from cbrkit.learning.evaluation.coverage import CoverageSample
from cbrkit.learning.evaluation.cycle_wrapper import CycleWrapper
from cbrkit.learning.evaluation.metrics import ClassFigures, NumberFigures
from cbrkit.learning.evaluation.probabilities import PROBABILITY_METRICS, SplitProbabilities, compute_auc_and_log_loss
from cbrkit.learning.evaluation.results import Evaluation, Miss
from cbrkit.learning.evaluation.splits import EvaluationSplit, sample_rows
from cbrkit.retrieve import Candidates, Form, Request
from cbrkit.reuse import Reuser
from cbrkit.reuse.confidence import decode_label
from cbrkit.reuse.costs import CostMatrix, CostSensitive, get_cost_attribute

MAX_MISSES = 10
MAX_COVERAGE_QUERIES = 10_000  # of one split
MAX_SLOW_COVERAGE_QUERIES = 1000  # if the reuser's votes are not vectorised
ARRAY_FIELDS = ("rows", "y_true", "y_pred", "hits", "nearest_distances")


def evaluate_splits(
    splits: Iterable[EvaluationSplit],
    overrides: Mapping[str, object],
    method: str,
    get_id: Callable[[int], str],
    notices: Sequence[str],
    metric: str | None = None,
) -> Evaluation:
    """Solve the queries of each split, and score all predictions together.

    Args:
        splits: At least one split. Each is released after it has run.
        overrides: Fields of `Request` that replace the config's.
        method: The description of the evaluation method.
        get_id: Returns the id to report for an element of a split's `rows`.
        notices: Warnings to attach.
        metric: The metric of `score`. By default, accuracy or R².

    Returns:
        The evaluation.
    """
    unseen_values: list[object] = []
    predictions = []
    for split in splits:
        predictions.append(
            Predictions.from_split(split, split.request(**overrides), unseen_values, metric, with_coverage=True)
        )
    table = with_unseen_values(split.queries, unseen_values)
    return Predictions.from_parts(predictions).compute_evaluation(method, table, get_id, notices, metric)


@dataclass(frozen=True)
class Predictions:
    """Arrays with a row per query. The matrices have a column per solution attribute."""

    rows: Ints
    y_true: Floats
    y_pred: Floats
    hits: Floats
    """Whether some voter had the true value; NaN if that was not recorded."""
    nearest_distances: Floats
    costs: CostMatrix | None = None
    """The reuser's `costs`."""
    probabilities: Sequence[SplitProbabilities] = ()
    """One element per split, if the metric needs them."""
    coverage_samples: Sequence[CoverageSample] = ()

    @classmethod
    def from_split(
        cls,
        split: EvaluationSplit,
        request: Request,
        unseen_values: list[object],
        metric: str | None,
        *,
        with_coverage: bool = False,
    ) -> Self:
        """Solve the queries of `split`. Values that no case has are appended to `unseen_values`."""
        recorder = _NeighbourRecorder(split, request)
        batch = solve_batch(recorder, split.queries, request, split.left_out)
        recorder.is_recording = False
        y_true = extract_solution_cells(split.queries, unseen_values)
        y_pred = extract_solution_cells(batch.table, unseen_values)
        probabilities = []
        if metric in PROBABILITY_METRICS:
            truth = split.queries.column(split.queries.schema.solution[0])
            confidence = split.cycle.phases.get_calibrator().assess_batch(batch)
            probabilities = [SplitProbabilities.from_column(confidence.probabilities[truth.attribute.name], truth)]
        costs = resolve_costs(split.cycle.phases.reuser, split.cycle.cases.table)
        samples = [_sample_coverage(split, batch)] if with_coverage else []
        return cls(split.rows, y_true, y_pred, recorder.hits, recorder.nearest_distances, costs, probabilities, samples)

    @classmethod
    def from_parts(cls, parts: Sequence[Self]) -> Self:
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in ARRAY_FIELDS}
        return cls(
            **arrays,
            costs=parts[-1].costs,
            probabilities=[item for part in parts for item in part.probabilities],
            coverage_samples=[item for part in parts for item in part.coverage_samples],
        )

    def compute_evaluation(
        self, method: str, table: Table, get_id: Callable[[int], str], notices: Sequence[str], metric: str | None = None
    ) -> Evaluation:
        """Score the predictions. `table` decodes the cells."""
        metrics: dict[str, NumberFigures | ClassFigures] = {}
        for column, attribute in enumerate(table.schema.solution):
            y_true, y_pred = self.y_true[:, column], self.y_pred[:, column]
            if attribute.numeric:
                metrics[attribute.name] = NumberFigures.of(y_true, y_pred)
            else:
                hit_rate = _nan_to_none(self.hits[:, column].mean())
                figures = ClassFigures.of(y_true, y_pred, partial(decode_label, table, attribute), hit_rate)
                if self.costs and attribute is get_cost_attribute(table.schema):
                    figures = replace(figures, costs=self.costs)
                if self.probabilities and column == 0:
                    auc, log_loss = compute_auc_and_log_loss(self.probabilities)
                    figures = replace(figures, auc=auc, log_loss=log_loss)
                metrics[attribute.name] = figures
        answered_share = float(np.mean(~np.isnan(self.y_pred).all(axis=1)))
        cells = np.array([self.y_true[:, 0], self.y_pred[:, 0]])
        misses = self._list_misses(table, get_id)
        evaluation = Evaluation(
            method, len(self.rows), answered_share, metrics, misses, notices, metric, cells, self.coverage_samples
        )
        evaluation.figures.get_score(metric)  # raises if the metric is undefined
        return evaluation

    def _list_misses(self, table: Table, get_id: Callable[[int], str]) -> list[Miss]:
        attribute = table.schema.solution[0]
        y_true, y_pred = self.y_true[:, 0], self.y_pred[:, 0]
        error_indices = np.flatnonzero((y_pred != y_true) & ~np.isnan(y_pred - y_true))
        sort_keys = (-np.abs(y_pred - y_true) if attribute.numeric else self.nearest_distances)[error_indices]
        if len(error_indices) > MAX_MISSES:
            worst = np.argpartition(sort_keys, MAX_MISSES)[:MAX_MISSES]
        else:
            worst = np.arange(len(error_indices))
        return [
            Miss(
                id=get_id(int(self.rows[index])),
                truth=_decode_json_value(table, attribute, y_true[index]),
                given=_decode_json_value(table, attribute, y_pred[index]),
                similarity=_nan_to_none(1 - self.nearest_distances[index]),
            )
            for index in error_indices[worst[np.lexsort((worst, sort_keys[worst]))]].tolist()
        ]


def resolve_costs(reuser: Reuser, table: Table) -> CostMatrix | None:
    """Return the `costs` of `reuser`, with the classes spelt as in `table`."""
    if not isinstance(reuser, CostSensitive) or not reuser.costs:
        return None
    return call_plugin(reuser, reuser.resolve_costs, table)


def _sample_coverage(split: EvaluationSplit, batch: BatchResult) -> CoverageSample:
    """Return the votes of `batch`. A large one keeps no candidates, so a sample of its queries is solved again."""
    max_count = MAX_COVERAGE_QUERIES if has_vectorised_votes(split.cycle) else MAX_SLOW_COVERAGE_QUERIES
    rows = sample_rows(np.arange(len(split.queries)), max_count)
    if len(rows) == len(split.queries):
        return CoverageSample.from_batch(batch, split.queries)
    queries, left_out = split.queries.take(rows), None if split.left_out is None else split.left_out[rows]
    return CoverageSample.from_batch(solve_batch(CycleWrapper(split.cycle), queries, batch.request, left_out), queries)


def _nan_to_none(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _decode_json_value(table: Table, attribute: Attribute, cell: float) -> object:
    value = table.decode(attribute, cell)
    return None if value is BLANK_LABEL else attribute.type.plain(value)


def with_unseen_values(table: Table, unseen_values: list[object]) -> Table:
    """Return a view of `table` that decodes the negative codes of `extract_solution_cells`."""
    return Table(table.schema, table.cells, table.vocabularies, unseen_values)


def extract_solution_cells(table: Table, unseen_values: list[object]) -> Floats:
    """Copy the solution columns, recoding unseen values by their index in `unseen_values`, which tables share.

    A categorical blank in a row with a solution is coded as the unseen value BLANK_LABEL.
    """
    solution = table.schema.solution
    cells = table.cells[:, solution[0].slot : solution[-1].slot + 1].copy()
    for column, attribute in zip(cells.T, solution, strict=True):
        if attribute.numeric or not table.unseen_values:
            continue
        codes: dict[Hashable, int] = {}
        for row in np.flatnonzero(column < 0).tolist():
            value = table.decode(attribute, column[row])
            key = attribute.type.key(value)
            if key not in codes:
                if value not in unseen_values:
                    unseen_values.append(value)
                codes[key] = -1 - unseen_values.index(value)
            column[row] = codes[key]
    is_blank = np.isnan(cells) & get_solved_mask(table)[:, None] & [not attribute.numeric for attribute in solution]
    if is_blank.any():
        if BLANK_LABEL not in unseen_values:
            unseen_values.append(BLANK_LABEL)
        cells[is_blank] = -1 - unseen_values.index(BLANK_LABEL)
    return cells


class _NeighbourRecorder(CycleWrapper):
    """Records each query's hits and nearest distance during `solve_batch`, which saves a second retrieval."""

    def __init__(self, split: EvaluationSplit, request: Request) -> None:
        super().__init__(split.cycle)
        self.is_recording = True
        self._queries = split.queries
        self._valid_rows = self.search.select_valid_queries(split.queries, request, {})[0]
        self.hits = np.zeros((len(split.queries), len(self.cases.schema.solution)), bool)
        self.nearest_distances = np.ones(len(split.queries))

    def retrieve(self, queries: Table, request: Request, left_out: Ints | None = None) -> Iterator[Candidates]:
        for candidates in super().retrieve(queries, request, left_out):
            yield candidates
            if not self.is_recording:
                continue
            voters = candidates.settled(Form.POOLED)
            rows = self._valid_rows[candidates.positions]
            has_voters = np.diff(voters.starts) > 0
            self.nearest_distances[rows[has_voters]] = voters.distances[voters.starts[:-1][has_voters]]
            for column, attribute in enumerate(self.cases.schema.solution):
                if not attribute.numeric:
                    true_cells = self._queries.cells[rows, attribute.slot]
                    is_hit = are_cells_equal(voters.cells(attribute), true_cells[voters.owners])
                    self.hits[rows[voters.owners[is_hit]], column] = True
