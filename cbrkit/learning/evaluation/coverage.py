"""The risk-coverage curve: the score against the share of the cases that is answered, the most confident first."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cbrkit.cases import Attribute, Column, Table
from cbrkit.core import Floats, Ints
from cbrkit.cycle import BatchResult
from cbrkit.learning.confidence.class_model import ClassModel, predict_probabilities
from cbrkit.learning.confidence.votes import ClassVotes, collect_votes
from cbrkit.reuse.confidence import SparseMatrix, decode_label

POINT_COUNT = 10
MAX_FIT_QUERIES = 4000


@dataclass(frozen=True)
class CoveragePoint:
    """The score if the engine abstained on all but its most confident answers.

    Example:
        >>> point = engine.evaluate().coverage[0]
        >>> point.answered, point.score
        (1.0, 1.0)
    """

    answered: float
    """The share of the cases that are answered."""
    score: float
    """The accuracy of those answers; for a number, their MAE."""
    min_probability: float | None
    """The lowest calibrated probability among them. None for a number, which is ranked by its voters' spread."""


class CoverageSample(NamedTuple):
    """Some queries of one split, with the votes on the first solution attribute."""

    truth: Column
    answers: Column
    votes: ClassVotes | Floats
    """For a number, the spread of each query's voters."""

    @classmethod
    def from_batch(cls, batch: BatchResult, queries: Table) -> CoverageSample:
        attribute = queries.schema.solution[0]
        votes = collect_votes(batch)
        truth, answers = _copy_column(queries, attribute), _copy_column(batch.table, attribute)
        name = attribute.name
        return cls(truth, answers, votes.spreads[name] if attribute.numeric else votes.get_class_votes(name))


def compute_coverage(samples: Sequence[CoverageSample]) -> list[CoveragePoint]:
    """Return up to POINT_COUNT points, from all answers down. Equally confident answers are never separated."""
    if not samples:
        return []
    answers = np.concatenate([sample.answers.cells for sample in samples])
    is_numeric = samples[0].truth.attribute.numeric
    if is_numeric:
        scores = np.abs(answers - np.concatenate([sample.truth.cells for sample in samples]))
        confidences = -np.concatenate([sample.votes for sample in samples if isinstance(sample.votes, np.ndarray)])
    else:
        scores, confidences = _score_classes(samples)
    rows = np.flatnonzero(~np.isnan(answers + scores + confidences))
    if not len(rows):
        return []
    scores, confidences = scores[rows], confidences[rows].round(9)
    thresholds = np.unique(np.quantile(confidences, np.arange(POINT_COUNT) / POINT_COUNT, method="lower"))
    return [
        CoveragePoint(
            int(np.count_nonzero(confidences >= threshold)) / len(answers),
            float(scores[confidences >= threshold].mean()),
            None if is_numeric else threshold,
        )
        for threshold in thresholds.tolist()
    ]


def _score_classes(samples: Sequence[CoverageSample]) -> tuple[Floats, Floats]:
    """Return whether each answer is correct, and its probability under a calibration on these held-out votes."""
    true_labels = [label for sample in samples for label in _decode_labels(sample.truth)]
    answers = [label for sample in samples for label in _decode_labels(sample.answers)]
    votes = _concatenate_votes([sample.votes for sample in samples if isinstance(sample.votes, ClassVotes)])
    voted_rows: Ints = np.flatnonzero(~np.isnan(votes.nearest_distances))
    fit_rows = voted_rows[:: len(voted_rows) // MAX_FIT_QUERIES + 1]
    class_counts = dict(Counter(true_labels).most_common())
    model = ClassModel(class_counts, votes.select_rows(fit_rows)[1], [true_labels[row] for row in fit_rows.tolist()])
    probabilities = predict_probabilities(class_counts, votes, [(model, voted_rows)])
    is_correct = np.array([truth == answer for truth, answer in zip(true_labels, answers, strict=True)], float)
    # A negative code is valid only within its own table, and no case has that value.
    cells = np.concatenate([sample.answers.cells for sample in samples])
    column = replace(samples[0].answers, cells=np.where(cells < 0, np.nan, cells))
    return is_correct, probabilities.select_values(column)


def _copy_column(table: Table, attribute: Attribute) -> Column:
    """Return a column that does not keep the other cells of `table` in memory."""
    return Column(table.take(np.empty(0, int)), attribute, table.cells[:, attribute.slot].copy())


def _decode_labels(column: Column) -> list[Hashable]:
    codes, indices = np.unique(column.cells, return_inverse=True)
    labels = [decode_label(column.table, column.attribute, code) for code in codes.tolist()]
    return [labels[index] for index in indices.tolist()]


def _concatenate_votes(parts: Sequence[ClassVotes]) -> ClassVotes:
    column_by_class: dict[Hashable, int] = {}
    shares = []
    start = 0
    for part in parts:
        columns = np.array([column_by_class.setdefault(label, len(column_by_class)) for label in part.classes], int)
        shares.append((start + part.shares.rows, columns[part.shares.columns], part.shares.values))
        start += len(part.voter_counts)
    query_arrays = map(np.concatenate, zip(*(part[2:] for part in parts), strict=True))
    return ClassVotes(
        list(column_by_class), SparseMatrix(*map(np.concatenate, zip(*shares, strict=True))), *query_arrays
    )
