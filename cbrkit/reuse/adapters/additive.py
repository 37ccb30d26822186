"""An adapter that is learned from the cases: one curve for each attribute, without interactions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from cbrkit.cases import Attribute, CaseBase, Column, Query, Schema, Table
from cbrkit.cases.blanks import impute_mean
from cbrkit.core import Examples, Floats
from cbrkit.retrieve import Neighbours
from cbrkit.reuse.adapter import Adapter
from cbrkit.reuse.adapters.additive_model import AdditiveModel, has_curve
from cbrkit.reuse.adjustment import Adjustment, difference
from cbrkit.reuse.solutions import AttributeValues

MAX_FIT_CASES = 10_000
MAX_CLASSES = 64


class Additive(Adapter):
    """Shifts each neighbour's solution by the effect of its differences from the query, estimated from all cases.

    A ridge regression fits a curve for each number, date and ordinal, and a level for each common category value.
    For a categorical solution, the class scores are shifted.
    """

    name: ClassVar[str] = "additive"
    examples: ClassVar[Examples] = ({}, {"strength": 0.5, "attributes": ["miles", "fuel"]})

    strength: float = Field(1, gt=0, le=1, description="The fraction of each shift that is applied.")
    attributes: tuple[str, ...] | None = Field(None, description="The problem attributes to fit; by default, all.")

    @property
    def fitted(self) -> bool:
        return True

    def check(self, schema: Schema) -> None:
        for name in self.attributes or ():
            if not has_curve(schema.find(name, schema.problem)):
                raise ValueError(f"attributes: {name} is not a number, a date, an ordinal, a category or a boolean")

    def bind(self, cases: CaseBase) -> BoundAdditive:
        schema = cases.schema
        if self.attributes is None:
            inputs = list(filter(has_curve, schema.problem))
        else:
            inputs = list(dict.fromkeys(map(schema.find, self.attributes)))
        rows = cases.sample(MAX_FIT_CASES, 0)
        return BoundAdditive(cases, cases.table.take(rows[cases.solved(rows)]), inputs, self.strength)


class BoundAdditive:
    def __init__(self, cases: CaseBase, training_table: Table, inputs: Sequence[Attribute], strength: float) -> None:
        self.cases = cases
        self.strength = strength
        self.output_slices: dict[Attribute, slice] = {}
        """The model's output columns for each solution attribute."""
        blocks = [np.empty((len(training_table), 0))]
        start = 0
        for attribute, block in _encode_targets(training_table):
            self.output_slices[attribute] = slice(start, start + block.shape[1])
            start += block.shape[1]
            blocks.append(block)
        self.model = AdditiveModel(training_table, inputs, np.hstack(blocks), list(self.output_slices.values()))

    def limits(self) -> dict[str, tuple[float, float]]:
        ranges = self.cases.spans
        return {target.name: tuple(ranges[:, target.slot].tolist()) for target in self.output_slices if target.numeric}

    def adapt_many(self, queries: Table, neighbours: Neighbours, solutions: Mapping[str, Column]) -> dict[str, Floats]:
        cells = neighbours.cases.table.cells
        shifts = self.strength * self.model.compute_shifts(queries.cells, neighbours.starts, cells, neighbours.rows)
        changes = {}
        for target, outputs in self.output_slices.items():
            if target.numeric:
                changes[target.name] = solutions[target.name].cells + shifts[:, outputs.start]
            else:
                changes[target.name] = shifts[:, outputs]
        return changes

    def adapt(self, query: Query, case: AttributeValues, solution: AttributeValues) -> Iterator[Adjustment]:
        inputs = self.model.attributes
        case_row = self.cases.table.blank(1)
        for attribute in inputs:
            case_row.cells[0, attribute.slot] = case_row.encode(attribute, case[attribute.name])
        shifts = self.strength * self.model.compute_shifts_by_attribute(query.table.cells[0], case_row.cells[0])
        for target, outputs in self.output_slices.items():
            if target.numeric and solution[target.name] is None:
                continue
            for index in np.argsort(-np.abs(shifts[:, outputs]).max(axis=1), kind="stable").tolist():
                shift = shifts[index, outputs].tolist()
                if not any(shift):
                    continue
                name = inputs[index].name
                reason = difference(inputs[index], query.get(name), case[name])
                if target.numeric:
                    yield Adjustment(target.name, reason, amount=shift[0], cause=name)
                else:  # the vocabulary may have grown since the fit
                    scores = dict(zip(case_row.vocabularies[target.slot].values, shift, strict=False))
                    yield Adjustment(target.name, reason, scores=scores, cause=name)


def _encode_targets(table: Table) -> Iterator[tuple[Attribute, Floats]]:
    """Yield each solution attribute that can be shifted, with its numeric column or its one-hot columns."""
    for attribute in table.schema.solution:
        cells = table.cells[:, attribute.slot]
        if attribute.numeric:
            yield attribute, impute_mean(cells)[:, None]
        elif has_curve(attribute) and (class_count := len(table.vocabularies[attribute.slot])) <= MAX_CLASSES:
            yield attribute, (cells[:, None] == np.arange(class_count)).astype(float)
