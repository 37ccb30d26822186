"""An adapter of gradient-boosted trees, which `tune` trains and saves in the config."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np
from pydantic import Field

from cbrkit.cases import CaseBase, Column, Query, Schema, Table
from cbrkit.core import Examples, Floats
from cbrkit.retrieve import Neighbours
from cbrkit.reuse.adapter import Adapter
from cbrkit.reuse.adapters.boosted_model import BoostedModel, Predictor
from cbrkit.reuse.adapters.tree_ensemble import LEAF, encode_array
from cbrkit.reuse.adjustment import Adjustment, difference
from cbrkit.reuse.reuser import Reuser
from cbrkit.reuse.solutions import AttributeValues

_EXAMPLE_TREES = {
    "features": encode_array([0, LEAF, LEAF], "<i2"),
    "values": encode_array([60_000, 1000, -1000], "<f4"),
    "masks": encode_array([], "u1"),
}
_EXAMPLE_MODEL = {
    "inputs": [{"name": "miles"}],
    "target": {"name": "price"},
    "trees": _EXAMPLE_TREES,
    "calibration_trees": _EXAMPLE_TREES,
    "fingerprints": encode_array([], "<u4"),
}


class Boosted(Adapter):
    """Shifts each neighbour's solution by f(query) - f(case), where f is a model of boosted trees that `tune` wrote.

    The trees capture interactions between attributes. For a categorical solution, the class scores are shifted.
    The model is never refitted: a learned case counts through its own residual.
    """

    name: ClassVar[str] = "boosted"
    examples: ClassVar[Examples] = ({"model": _EXAMPLE_MODEL},)

    strength: float = Field(1, gt=0, le=1, description="The fraction of each shift that is applied.")
    model: BoostedModel = Field(description="The trees, as `tune` writes them.")

    @property
    def fitted(self) -> bool:
        return True  # `bind` trains nothing, but reads the solution's range and classes

    def check(self, schema: Schema) -> None:
        for column in self.model.inputs:
            schema.find(column.name, schema.problem)
        Predictor(self.model, schema)

    def bind(self, cases: CaseBase) -> BoundBoosted:
        return BoundBoosted(cases, self.model.get_predictor(cases.schema), self.strength)


def list_boosted_adapters(reuser: Reuser) -> list[Boosted]:
    """Return the adapters of `reuser` that hold a saved model."""
    return [adapter for adapter in getattr(reuser, "adapt", ()) if isinstance(adapter, Boosted)]


def replace_boosted_models(reuser: Reuser, models: Mapping[str, BoostedModel]) -> Reuser:
    """Return `reuser` with `models`, by target name. A boosted adapter whose target has none is removed."""
    if not list_boosted_adapters(reuser):
        return reuser
    adapters = []
    for adapter in getattr(reuser, "adapt", ()):
        if not isinstance(adapter, Boosted):
            adapters.append(adapter)
        elif model := models.get(adapter.model.target.name):
            adapters.append(adapter.model_copy(update={"model": model}))
    return reuser.model_copy(update={"adapt": tuple(adapters)})


class BoundBoosted:
    def __init__(self, cases: CaseBase, predictor: Predictor, strength: float) -> None:
        self.cases = cases
        self.predictor = predictor
        self.strength = strength
        self.target = target = predictor.target
        codes = map(cases.table.vocabularies[target.slot].find_code, predictor.classes)
        # A class that no live case has gets no score, whether or not the vocabulary still has its code.
        live_codes = {
            output: code for output, code in enumerate(codes) if code is not None and cases.has_value_code(target, code)
        }
        self.class_outputs = np.array(list(live_codes), np.intp)
        self.class_codes = np.array(list(live_codes.values()), np.intp)

    def limits(self) -> dict[str, tuple[float, float]]:
        target = self.target
        return {target.name: tuple(self.cases.spans[:, target.slot].tolist())} if target.numeric else {}

    def adapt_many(self, queries: Table, neighbours: Neighbours, solutions: Mapping[str, Column]) -> dict[str, Floats]:
        name = self.target.name
        shifts = self.strength * self._compute_shifts(queries, neighbours)
        if self.target.numeric:
            return {name: solutions[name].cells + shifts[:, 0]}
        scores = np.zeros((len(shifts), len(queries.vocabularies[self.target.slot])))
        scores[:, self.class_codes] = shifts[:, self.class_outputs]
        return {name: scores}

    def adapt(self, query: Query, case: AttributeValues, solution: AttributeValues) -> Iterator[Adjustment]:
        target, inputs = self.target, self.predictor.encoder.attributes
        if target.numeric and solution[target.name] is None:
            return
        case_table = self.cases.table.blank(1)
        for attribute in inputs:
            case_table.cells[0, attribute.slot] = case_table.encode(attribute, case[attribute.name])
        shifts = self.strength * self._compute_shifts_by_attribute(query.table, case_table)
        classes = self.cases.table.vocabularies[target.slot].values
        for index in np.argsort(-np.abs(shifts).max(axis=1), kind="stable").tolist():
            if not shifts[index].any():
                continue
            name = inputs[index].name
            reason = difference(inputs[index], query.get(name), case[name])
            if target.numeric:
                yield Adjustment(target.name, reason, amount=shifts.item(index, 0), cause=name)
            else:
                labels = (classes[code] for code in self.class_codes.tolist())
                scores = dict(zip(labels, shifts[index, self.class_outputs].tolist(), strict=True))
                yield Adjustment(target.name, reason, scores=scores, cause=name)

    def _compute_shifts(self, queries: Table, neighbours: Neighbours) -> Floats:
        """Return f(query) - f(case) for each neighbour. A query takes a required value that it lacks from the case."""
        predictor, encoder, owners = self.predictor, self.predictor.encoder, neighbours.owners
        features = encoder.encode_table(queries)
        query_outputs = predictor.predict_features(features).take(owners, axis=0)
        is_omitted = np.isnan(queries.cells.take(encoder.slots, axis=1)) & predictor.is_required
        if is_omitted.any():
            entries = np.flatnonzero(is_omitted.any(axis=1)[owners])
            case_features = encoder.encode_table(neighbours.cases.table.take(neighbours.rows[entries]))
            completed = np.where(is_omitted[owners[entries]], case_features, features[owners[entries]])
            query_outputs[entries] = predictor.predict_features(completed)
        return np.asarray(query_outputs - predictor.predict_cases(neighbours.cases, neighbours.rows))

    def _compute_shifts_by_attribute(self, query: Table, case: Table) -> Floats:
        """Split one neighbour's shift, into shape (inputs, outputs).

        The case becomes the query one attribute at a time. Each attribute gets the mean of its steps in the forward
        and the reverse order, so two attributes share their interaction equally, and the parts add up.
        """
        predictor, encoder = self.predictor, self.predictor.encoder
        start = encoder.encode_table(case)
        is_omitted = np.isnan(query.cells[:, encoder.slots]) & predictor.is_required
        end = np.where(is_omitted, start, encoder.encode_table(query))
        is_replaced = np.tri(start.size + 1, start.size, -1, dtype=bool)
        forward = predictor.predict_features(np.where(is_replaced, end, start))
        reverse = predictor.predict_features(np.where(is_replaced, start, end))
        return np.asarray((np.diff(forward, axis=0) - np.diff(reverse, axis=0)) / 2)
