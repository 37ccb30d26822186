"""The smallest change to a query that gives another answer.

Candidates come from each attribute's own values, and from donors: the nearest cases that meet the target. The cycle
solves every candidate, so the result holds under any reuser and reviser. The search is heuristic, not exhaustive.
"""

import itertools
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any, Protocol

import numpy as np

from cbrkit.cases import Attribute, Ordinal, Schema, Table
from cbrkit.cases.filters import Where, list_filter_inputs
from cbrkit.core import Bools, Floats, QueryError
from cbrkit.cycle import Cycle, CycleResult, solve_batch
from cbrkit.explain.serialization import serialize_values
from cbrkit.explain.targets import TargetCondition, get_original_request
from cbrkit.explain.text import RichText, format_solution, format_value, truncate_text
from cbrkit.io.parsing.derived_columns import add_inputs, derive_columns

DONOR_COUNT = 12
GRID_SIZE = 32  # values tried across a number's range
MAX_CATEGORIES = 64
MAX_PAIRED_ATTRIBUTES = 6  # every pair of a donor's most different attributes is tried
MAX_VERIFICATIONS = 8


class JsonSerializable(Protocol):
    """What a counterfactual needs from its answer."""

    def to_json(self) -> dict[str, Any]: ...


class Counterfactual[AnswerType: JsonSerializable = Any](RichText):
    """A change to the query, and the answer to the changed query. It is a string, with its data as attributes.

    Example:
        >>> list(engine.solve({"area": 60}).counterfactual().changes)
        ['area']
    """

    changes: Mapping[str, tuple[Any, Any]]
    """Attribute -> (the query's value, the new value)."""
    query: Mapping[str, Any]
    """The changed query."""
    answer: AnswerType
    """The answer to the changed query."""
    distance: float
    """The engine's distance from the original query to the changed one."""
    _schema: Schema

    def to_json(self) -> dict[str, Any]:
        """Return the attributes, and the text as `explanation`, in JSON values."""
        changes = {}
        for name, (old_value, new_value) in self.changes.items():
            value_type = self._schema.by_name[name].type
            changes[name] = {"from": value_type.plain(old_value), "to": value_type.plain(new_value)}
        return {
            "changes": changes,
            "query": serialize_values(self._schema, self.query),
            "distance": self.distance,
            "answer": self.answer.to_json(),
            "explanation": str(self),
        }


def find_counterfactual[AnswerType: JsonSerializable](
    cycle: Cycle,
    result: CycleResult,
    create_answer: Callable[[CycleResult], AnswerType],
    to: Where | None = None,
    fixed: Collection[str] = (),
) -> Counterfactual[AnswerType] | None:
    """Search for a change outside the `fixed` attributes whose answer meets the target `to`."""
    target = TargetCondition.from_result(result, to)
    search = _CounterfactualSearch(cycle, result, create_answer, target, [fixed] if isinstance(fixed, str) else fixed)
    if to and search.is_target_met(result):
        raise QueryError(f"to: the answer already has {target.description}")
    for generate_candidates in (search.generate_single_changes, search.generate_donor_changes):
        for cells in search.rank_candidates(generate_candidates())[:MAX_VERIFICATIONS]:
            counterfactual = search.verify_candidate(search.minimize_change(cells)) or search.verify_candidate(cells)
            if counterfactual:
                return counterfactual
    return None


def _format_exact_value(attribute: Attribute, value: object) -> str:
    """Format without rounding, which could move a number across the decision boundary."""
    if type(value) is float:
        return f"{value:,}".removesuffix(".0")
    return truncate_text(format_value(attribute, value), 80)


class _CounterfactualSearch[AnswerType: JsonSerializable]:
    """A candidate is the row of encoded values of a changed query."""

    def __init__(
        self,
        cycle: Cycle,
        result: CycleResult,
        create_answer: Callable[[CycleResult], AnswerType],
        target: TargetCondition,
        fixed: Collection[str],
    ) -> None:
        self.cycle = cycle
        self.create_answer = create_answer
        self.target = target
        self.query = result.query
        self.cases = result.cases
        self.metric = result.metric
        self.request = get_original_request(result)
        self.query_cells = result.query.table.cells[0]
        schema = self.cases.schema
        try:
            fixed_attributes = [schema.find(name, add_inputs(schema, schema.problem)) for name in fixed]
        except ValueError as error:
            raise QueryError(f"fixed: {error}") from None
        self.weights = self.metric.similarity.weigh(self.query_cells[None])
        self.compared_attributes = [attribute for attribute in schema.problem if self.weights[0, attribute.slot] > 0]
        self.computed_attributes = (
            schema.derivations.list_computed_attributes(self.query.table) if schema.derivations else []
        )
        """The derived attributes that follow the query's inputs, which are changed instead of them."""
        excluded_attributes = {*add_inputs(schema, fixed_attributes), *self.computed_attributes}
        self.mutable_attributes = [
            attribute
            for attribute in add_inputs(schema, self.compared_attributes)
            if attribute not in excluded_attributes and not math.isnan(self.query_cells[attribute.slot])
        ]
        donor_rows = target.find_nearest_rows(cycle, result, DONOR_COUNT) if self.mutable_attributes else []
        self.donors = self.cases.table.cells[donor_rows]

    def is_target_met(self, result: CycleResult) -> bool:
        solution = result.proposal.solution
        if solution is None:
            return False
        table = self.cases.table.blank(1)
        for name, value in solution.items():
            attribute = table.schema.by_name[name]
            table.cells[0, attribute.slot] = table.encode(attribute, value)
        return bool(self.target.compute_mask(table)[0])

    def generate_single_changes(self) -> Floats:
        """Return candidates that differ from the query in one attribute."""
        candidates = [self.query_cells[None]]
        if not len(self.donors):
            return np.concatenate(candidates)
        table = self.cases.table
        for attribute in self.mutable_attributes:
            values = self.donors[:, attribute.slot]
            low, high = self.cases.spans[:, attribute.slot]
            if not attribute.numeric:
                codes = range(min(len(table.vocabularies[attribute.slot]), MAX_CATEGORIES))
                is_ordinal = isinstance(attribute.type, Ordinal)
                valid_codes = [code for code in codes if is_ordinal or self.cases.has_value_code(attribute, code)]
                values = np.append(values, valid_codes)
            elif low <= high:
                sample = table.cells[:: len(table) // GRID_SIZE + 1, attribute.slot]
                values = np.concatenate([values, sample, np.linspace(low, high, GRID_SIZE)])
            candidates.append(self._vary_attribute(self.query_cells, attribute, values))
        return np.concatenate(candidates)

    def generate_donor_changes(self) -> Floats:
        """Return candidates that take two or more values from a donor."""
        query_cells = self.query_cells
        columns = [attribute.slot for attribute in self.mutable_attributes]
        donors = np.tile(query_cells, (len(self.donors), 1))
        donors[:, columns] = np.where(np.isnan(self.donors), query_cells, self.donors)[:, columns]
        candidates = [query_cells]
        for donor, distances in zip(donors, self._compute_weighted_changes(donors), strict=True):
            differing_columns = [
                column
                for column in np.argsort(-distances).tolist()
                if column in columns and donor[column] != query_cells[column]
            ]
            pairs = itertools.combinations(differing_columns[:MAX_PAIRED_ATTRIBUTES], 2)
            prefixes = (differing_columns[:count] for count in range(3, len(differing_columns) + 1))
            for copied_columns in (*map(list, pairs), *prefixes):
                candidate = query_cells.copy()
                candidate[copied_columns] = donor[copied_columns]
                candidates.append(candidate)
        return np.array(candidates)

    def rank_candidates(self, candidates: Floats) -> Floats:
        """Return the candidates that meet the target, ordered by the number of changes and then by distance."""
        candidates = candidates[self._compute_change_mask(candidates).any(axis=1)]
        if self.computed_attributes:  # a derived value may have become invalid
            slots = [attribute.slot for attribute in self.computed_attributes]
            candidates = candidates[~np.isnan(self._create_table(candidates).cells[:, slots]).any(axis=1)]
        if len(candidates):
            batch = solve_batch(self.cycle, self._create_table(candidates), self.request)
            candidates = candidates[batch.answered & self.target.compute_mask(batch.table)]
        if not len(candidates):
            return candidates
        # Where a measure saturates, the nearer number is still the smaller change.
        ranges = np.diff(self.cases.spans, axis=0)
        displacements = np.nansum(np.abs(candidates - self.query_cells) / np.where(ranges > 0, ranges, np.nan), axis=1)
        change_counts = self._compute_change_mask(candidates).sum(axis=1)
        return candidates[np.lexsort((displacements, self._compute_distances(candidates), change_counts))]

    def minimize_change(self, cells: Floats) -> Floats:
        """Move each changed value towards the query's while the target is met, stopping at a round number."""
        for attribute in self.mutable_attributes:
            start = self.query_cells[attribute.slot]
            if cells[attribute.slot] == start:
                continue
            for _ in range(2 if attribute.numeric else 1):
                end = cells[attribute.slot]
                values = np.empty(0)
                if attribute.numeric and end != start:
                    decimals = 1 - math.floor(math.log10(abs(end - start)))
                    limit = end + math.copysign(10.0**-decimals, end - start) / 2  # so that `end` rounds outwards
                    values = np.linspace(start, limit, 4 * GRID_SIZE).round(decimals)
                improvements = self.rank_candidates(self._vary_attribute(cells, attribute, np.append(values, start)))
                if len(improvements):
                    cells = improvements[0]
        return cells

    def verify_candidate(self, cells: Floats) -> Counterfactual[AnswerType] | None:
        """Solve the candidate from its decoded values, as a caller would. Return None if it misses the target."""
        schema = self.cases.schema
        table = self._create_table(cells[None])
        filter_inputs = list_filter_inputs(self.request.where)
        attributes = add_inputs(schema, (*schema.problem, *filter_inputs))
        old_values, new_values = self.query.table.record(0, attributes), table.record(0, attributes)
        new_query = {name: value for name, value in new_values.items() if value is not None}
        result = self.cycle.solve(self.cases.table.query(new_query, filter_inputs), self.request)
        if result.proposal.solution is None or not self.is_target_met(result):
            return None
        lines = [f"The answer would be {format_solution(schema, result.proposal.solution)} if"]
        changes = {}
        for attribute in (*self.mutable_attributes, *self.computed_attributes):
            if table.cells[0, attribute.slot] != self.query_cells[attribute.slot]:
                name = attribute.name
                changes[name] = (self.query.get(name, old_values[name]), new_values[name])
                old_text, new_text = (_format_exact_value(attribute, value) for value in changes[name])
                prefix = "and so " if attribute in self.computed_attributes else ""
                lines.append(f"  {prefix}{name} were {new_text} instead of {old_text}")
        return Counterfactual._from_blocks(
            [lines],
            changes=changes,
            query=new_query,
            answer=self.create_answer(result),
            distance=float(self._compute_distances(cells[None])[0]),
            _schema=schema,
        )

    def _create_table(self, candidates: Floats) -> Table:
        query_table = self.query.table
        table = Table(query_table.schema, candidates, query_table.vocabularies, list(query_table.unseen_values))
        if self.computed_attributes:
            table.cells = candidates.copy()
            derive_columns(table, self.computed_attributes, add=False)
            for attribute in self.computed_attributes:  # an unchanged value keeps its code, which may be negative
                inputs = [other.slot for other in add_inputs(table.schema, [attribute])[1:]]
                is_unchanged = ~self._compute_change_mask(candidates)[:, inputs].any(axis=1)
                table.cells[is_unchanged, attribute.slot] = self.query_cells[attribute.slot]
        return table

    def _compute_change_mask(self, candidates: Floats) -> Bools:
        return np.asarray((candidates != self.query_cells) & ~np.isnan(self.query_cells))

    def _compute_local_distances(self, candidates: Floats) -> Floats:
        """Return each attribute's distance from the query, with a row per candidate."""
        distances = np.zeros((len(candidates), self.weights.shape[1]))
        table = self._create_table(candidates)
        is_changed = self._compute_change_mask(table.cells) & ~np.isnan(table.cells)
        for attribute in self.compared_attributes:
            column = attribute.slot
            rows = np.flatnonzero(is_changed[:, column])
            if len(rows):
                distances[rows, column] = self.metric.similarity.criteria[column].run(
                    self.metric.comparer(column).distances,
                    self.query.table.column(attribute, np.zeros_like(rows)),
                    table.column(attribute, rows),
                    self.cases.spans[:, column],
                )
        return distances

    def _compute_weighted_changes(self, candidates: Floats) -> Floats:
        """Return the weighted distance that each cell causes. An input has that of the attributes derived from it."""
        distances = self._compute_local_distances(candidates) * self.weights
        changes = np.zeros(candidates.shape)
        for attribute in self.compared_attributes:
            slots = [other.slot for other in add_inputs(self.cases.schema, [attribute])]
            changes[:, slots] += distances[:, [attribute.slot]]
        return changes

    def _compute_distances(self, candidates: Floats) -> Floats:
        weights = self.weights.repeat(len(candidates), axis=0)
        return self.metric.similarity.aggregate.total(self._compute_local_distances(candidates), weights)

    def _vary_attribute(self, cells: Floats, attribute: Attribute, values: Floats) -> Floats:
        """Return a copy of the row `cells` for each valid, distinct value in `values`."""
        if attribute.numeric:
            table = self._create_table(cells[None])
            low, high = self.cases.spans[:, attribute.slot]
            query_value = self.query_cells[attribute.slot]
            values = values[(values >= min(low, query_value)) & (values <= max(high, query_value))]
            values = np.array([table.encode(attribute, table.decode(attribute, value)) for value in values.tolist()])
        values = np.unique(values[~np.isnan(values)])
        candidates = np.tile(cells, (len(values), 1))
        candidates[:, attribute.slot] = values
        return candidates
