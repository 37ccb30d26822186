"""The base class of the inducers, their training data, and the conversion of class probabilities to a proposal."""

from collections.abc import Hashable, Sequence
from typing import Literal, Protocol, Self

import numpy as np
from pydantic import Field

from cbrkit import DataError, Neighbours, Proposal, Reuser
from cbrkit.cases import Attribute, Boolean, CaseBase, Category, Query, Schema, Table
from cbrkit.core import Floats, Ints, reach


class TrainingSet:
    """Weighted cases. Labels number the classes in order of first appearance, so the earlier case wins a tie."""

    def __init__(self, table: Table, inputs: Sequence[Attribute], rows: Ints, weights: Floats) -> None:
        self.inputs = inputs
        self.weights = weights
        (self.target,) = table.schema.solution
        self.table = table.blank(0)
        """An empty table with the vocabularies, for decoding."""
        self.columns = np.ascontiguousarray(self.select_inputs(table.take(rows)).T)
        codes, first_rows, inverse = np.unique(
            table.cells[rows, self.target.slot], return_index=True, return_inverse=True
        )
        order = np.argsort(first_rows)
        self.class_codes = codes[order]
        self.labels = np.argsort(order)[inverse]

    @classmethod
    def from_cases(cls, cases: CaseBase, inputs: Sequence[Attribute]) -> TrainingSet:
        rows = cases.rows[cases.solved(cases.rows)]
        if not len(rows):
            raise DataError("no case has a solution, so there is nothing to learn from")
        return cls(cases.table, inputs, rows, np.ones(len(rows)))

    @property
    def class_count(self) -> int:
        return len(self.class_codes)

    def select_inputs(self, table: Table) -> Floats:
        """Return the input cells of `table`, with shape (rows, inputs)."""
        return table.cells.take([attribute.slot for attribute in self.inputs], axis=1)

    def decode_label(self, label: int) -> object:
        return self.table.decode(self.target, self.class_codes[label])


class Classifier(Protocol):
    training_set: TrainingSet

    def predict_probabilities(self, cells: Floats) -> Floats:
        """Return the class probabilities for each row of input cells."""

    def explain_prediction(self, query: Table, label: int) -> str:
        """Return a sentence that explains why one query is classified as `label`."""


class Inducer(Reuser):
    """A base class for reusers that fit a classifier and return its prediction."""

    over: Literal["cases", "neighbours"] = Field(
        "cases",
        description="Fit one model to all cases, which excludes a `where`, or one to each query's neighbours.",
    )
    attributes: tuple[str, ...] | None = Field(
        None, min_length=1, description="Those to learn from; by default, every number, date, category and boolean."
    )

    def fit_classifier(self, training_set: TrainingSet) -> Classifier:
        raise NotImplementedError

    def resolve_inputs(self, schema: Schema) -> Sequence[Attribute]:
        supported = [
            attribute
            for attribute in schema.problem
            if attribute.numeric or isinstance(attribute.type, Category | Boolean)
        ]
        if not self.attributes:
            return supported
        return list(dict.fromkeys(schema.find(name, supported) for name in self.attributes))

    def check(self, schema: Schema) -> None:
        if len(schema.solution) != 1 or schema.solution[0].numeric:
            raise ValueError(f"{self.name} predicts a class, so the solution must be one attribute, and not a number")
        if not self.resolve_inputs(schema):
            raise ValueError(f"{self.name} needs a number, a date, a category or a boolean in the problem")

    @property
    def fitted(self) -> bool:
        return self.over == "cases"

    @property
    def pools(self) -> bool:
        return self.over == "cases"  # the global model does not read the neighbours

    @property
    def reads_all_cases(self) -> bool:
        return self.over == "cases"

    def bind(self, cases: CaseBase) -> BoundInducer | Self:
        if not self.fitted:
            return self
        return BoundInducer(self.fit_classifier(TrainingSet.from_cases(cases, self.resolve_inputs(cases.schema))))

    def reuse(self, query: Query, neighbours: Neighbours) -> Proposal:
        cases = neighbours.cases
        if self.fitted:
            return self.bind(cases).reuse(query, neighbours)
        training_set = TrainingSet(cases.table, self.resolve_inputs(cases.schema), neighbours.rows, neighbours.shares)
        return BoundInducer(self.fit_classifier(training_set)).reuse(query, neighbours)


class BoundInducer:
    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier
        self.training_set = classifier.training_set

    def reuse(self, query: Query, neighbours: Neighbours) -> Proposal:
        training_set = self.training_set
        (probabilities,) = self.classifier.predict_probabilities(training_set.select_inputs(query.table))
        best_labels = np.flatnonzero(reach(probabilities) >= probabilities.max())
        shares = {
            _make_hashable(training_set.decode_label(label)): probabilities.item(label)
            for label in np.argsort(-probabilities.round(12), kind="stable").tolist()
            if probabilities[label] > 0
        }
        return Proposal(
            {training_set.target.name: training_set.decode_label(best_labels[0])},
            votes={training_set.target.name: shares},
            tied=len(best_labels) > 1,
            remarks=(self.classifier.explain_prediction(query.table, best_labels[0]),),
        )

    def reuse_many(self, queries: Table, neighbours: Neighbours) -> Floats:
        probabilities = self.classifier.predict_probabilities(self.training_set.select_inputs(queries))
        labels = (reach(probabilities) >= probabilities.max(axis=1, keepdims=True)).argmax(axis=1)
        return np.asarray(self.training_set.class_codes[labels, None])


def _make_hashable(value: object) -> Hashable:
    return value if isinstance(value, Hashable) else str(value)


def format_value(value: object) -> str:
    """Format a value for a rule, escaping control characters."""
    text = f"{value:.10g}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else repr(text)
