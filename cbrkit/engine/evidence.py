"""The evidence for a batch's answers, in columns: confidence, nearest similarity, case ids, reasons and notices."""

import logging
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from cbrkit.cases import Column, Table
from cbrkit.core import Bools, Floats, Objects, QueryError, objects
from cbrkit.cycle import BatchResult
from cbrkit.explain.serialization import serialize_values
from cbrkit.io.writing import to_arrow_array
from cbrkit.learning.confidence.results import validate_level
from cbrkit.learning.confidence.votes import has_vectorised_votes
from cbrkit.retrieve import Form

if TYPE_CHECKING:
    import pyarrow

DEFAULT_LEVEL = 0.9

type ArrowTable = pyarrow.Table  # an alias is lazy, so inspecting a signature imports nothing

_logger = logging.getLogger("cbrkit")


class BatchAnswers(Protocol):
    """The part of `Answers` that the evidence reads."""

    table: Table
    errors: Mapping[int, str]

    @property
    def answered(self) -> Bools: ...
    @property
    def row_notices(self) -> Mapping[int, list[str]]: ...
    @property
    def solution_probabilities(self) -> dict[str, Floats]: ...
    def compute_intervals(self, level: float) -> dict[str, tuple[Column, Column]]: ...
    def __len__(self) -> int: ...


class BatchEvidence:
    """What every output of a batch shows. Each part is computed in bulk, on first access.

    A plugin reuser may be slow or have side effects, so it is calibrated only if `is_calibration_requested`.
    """

    def __init__(
        self, answers: BatchAnswers, batch: BatchResult, level: float, *, is_calibration_requested: bool
    ) -> None:
        self.answers = answers
        self.cases = batch.cycle.cases
        self._batch = batch
        self._level = validate_level(level)
        can_calibrate = (
            is_calibration_requested or batch.cycle.phases.needs_confidence or has_vectorised_votes(batch.cycle)
        )
        self._is_calibrated = can_calibrate and bool(answers.answered.any())

    @cached_property
    def probabilities(self) -> dict[str, Floats]:
        """Categorical attribute -> the probability of each row's solution, or NaN."""
        names = [attribute.name for attribute in self.cases.schema.solution if not attribute.numeric]
        if names and self._is_calibrated:
            return self.answers.solution_probabilities
        return {name: np.full(len(self.answers), np.nan) for name in names}

    @cached_property
    def intervals(self) -> dict[str, tuple[Column, Column]]:
        """Numeric attribute -> the low and the high bounds. They are missing if there are too few cases."""
        table = self.answers.table
        attributes = [attribute for attribute in table.schema.solution if attribute.numeric]
        if attributes and self._is_calibrated:
            try:
                return self.answers.compute_intervals(self._level)
            except QueryError as error:
                _logger.warning("the answers have no intervals: %s", error)
        missing_columns = (Column(table, attribute, np.full(len(table), np.nan)) for attribute in attributes)
        return {column.attribute.name: (column, column) for column in missing_columns}

    @cached_property
    def similarities(self) -> Floats:
        """The similarity of each row's nearest voter, or NaN if it has none."""
        distances = self._batch.nearest_distances
        return np.where(np.isfinite(distances), 1 - distances, np.nan)

    @cached_property
    def case_ids(self) -> list[list[str]]:
        """The ids of each row's k nearest voters, nearest first."""
        batch = self._batch
        ids_by_row: list[list[str]] = [[] for _ in range(len(batch.table))]
        for rows, candidates in batch.iter_candidates():
            neighbours = candidates.settled(Form.NEAREST)
            ids, starts = neighbours.ids.tolist(), neighbours.starts.tolist()
            for row, start, stop in zip(rows.tolist(), starts, starts[1:], strict=False):
                ids_by_row[row] = ids[start:stop]
        for row in batch.rows_with_rejections:
            ids_by_row[row] = batch.get_result(row).candidates.settled(Form.NEAREST).ids.tolist()
        return ids_by_row

    @cached_property
    def reasons(self) -> list[str | None]:
        """Why each row has no solution, or None."""
        answers = self.answers
        reasons: list[str | None] = [None] * len(answers)
        for row in np.flatnonzero(~answers.answered).tolist():
            reasons[row] = answers.errors.get(row) or self._batch.get_result(row).proposal.reason
        return reasons

    def get_confidence_columns(self) -> dict[str, Floats | Column]:
        """Return NAME_probability, or NAME_low and NAME_high, for each solution attribute."""
        columns: dict[str, Floats | Column] = {}
        for attribute in self.cases.schema.solution:
            name = attribute.name
            if attribute.numeric:
                columns[f"{name}_low"], columns[f"{name}_high"] = self.intervals[name]
            else:
                columns[f"{name}_probability"] = self.probabilities[name]
        return columns

    def iter_json_objects(self) -> Iterator[dict[str, Any]]:
        """Yield the keys that each row's JSON object has in addition to those of a single answer."""
        probabilities = {name: _to_optional_floats(column) for name, column in self.probabilities.items()}
        bounds = {name: tuple(map(to_json_values, columns)) for name, columns in self.intervals.items()}
        for row, similarity in enumerate(_to_optional_floats(self.similarities)):
            yield {
                "probability": {name: column[row] for name, column in probabilities.items() if column[row] is not None},
                "interval": {
                    name: [low[row], high[row]] for name, (low, high) in bounds.items() if low[row] is not None
                },
                "similarity": similarity,
                "case_ids": self.case_ids[row],
            }

    def iter_summaries(self) -> Iterator[dict[str, Any]]:
        """Yield each row's solution and evidence as a JSON object, without building its `Answer`."""
        table, row_notices = self.answers.table, self.answers.row_notices
        schema = table.schema
        for row, (reason, evidence) in enumerate(zip(self.reasons, self.iter_json_objects(), strict=True)):
            solution = serialize_values(schema, table.record(row, schema.solution)) if reason is None else None
            yield {"solution": solution, "reason": reason, "notices": row_notices.get(row, []), **evidence}

    def build_arrow_table(self) -> ArrowTable:
        """Implement `Answers.to_table`."""
        import pyarrow as pa

        answers, text_list_type = self.answers, pa.list_(pa.string())
        arrays = {
            attribute.name: _to_arrow_array(answers.table.column(attribute)) for attribute in self.cases.schema.solution
        }
        evidence_arrays = {name: _to_arrow_array(column) for name, column in self.get_confidence_columns().items()} | {
            "similarity": _to_arrow_array(self.similarities),
            "case_ids": pa.array(self.case_ids, text_list_type),
            "reason": pa.array(self.reasons, pa.string()),
            "notices": pa.array([answers.row_notices.get(row, ()) for row in range(len(answers))], text_list_type),
        }
        return pa.table(arrays | rename_conflicts(evidence_arrays, arrays))


def rename_conflicts[Cells](columns: Mapping[str, Cells], user_columns: Mapping[str, object]) -> dict[str, Cells]:
    """Prefix with underscores each name in `columns` that `user_columns` has too."""
    renamed_columns = {}
    for name, cells in columns.items():
        while name in user_columns:
            name = f"_{name}"
        renamed_columns[name] = cells
    return renamed_columns


def to_json_values(column: Column) -> Objects:
    """Return the JSON value of each cell, with None if it is missing. Each distinct value is converted once."""
    distinct, inverse = column.distinct()
    convert = column.attribute.type.plain
    return objects([None if value is None else convert(value) for value in distinct.values()])[inverse]


def _to_optional_floats(numbers: Floats) -> list[float | None]:
    return [number if number == number else None for number in numbers.tolist()]


def _to_arrow_array(column: Floats | Column) -> Any:
    import pyarrow as pa

    if not isinstance(column, Column):
        return pa.array(np.ascontiguousarray(column), mask=np.isnan(column))
    attribute_type = column.attribute.type
    if attribute_type.python_type is float:
        return _to_arrow_array(column.cells)
    arrow_type = {int: pa.int64(), str: pa.string(), bool: pa.bool_()}.get(attribute_type.python_type)
    if column.attribute.numeric and attribute_type.python_type is not str:  # dates and times keep their types
        return pa.array(column.values(), arrow_type)
    values = to_json_values(column).tolist()
    return to_arrow_array(values) if arrow_type is None else pa.array(values, arrow_type)
