"""The target of a rival or a counterfactual: the conditions under which a solution counts as different."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cbrkit.cases import Attribute, Filter, Table
from cbrkit.cases.filters import ORDERING_OPERATORS, Where
from cbrkit.core import Bools, QueryError
from cbrkit.cycle import Cycle, CycleResult
from cbrkit.cycle.rejections import ExclusionFilter
from cbrkit.explain.text import escape_line
from cbrkit.retrieve import Form, Request

MIN_MARGIN = 0.1  # in standard deviations of the solutions of all cases


def get_original_request(result: CycleResult) -> Request:
    """Return the request without the exclusion of rejected solutions, which applies to that exact problem only."""
    request = result.request
    return request._replace(where=request.where.inner) if isinstance(request.where, ExclusionFilter) else request


@dataclass(frozen=True)
class TargetCondition:
    """A solution meets the target if it passes any of the filters."""

    filters: tuple[Filter, ...]
    description: str

    @classmethod
    def from_result(cls, result: CycleResult, to: Where | None) -> Self:
        """Parse the conditions in `to`. Without them, target any solution that clearly differs from `result`."""
        cases = result.cases
        if to:
            solution_filter = Filter.read(to, cases.table)
            for attribute in solution_filter.list_attributes("query"):
                raise QueryError(f"to: query.{attribute.name} is not part of the solution")
            for attribute in solution_filter.list_attributes("case"):
                if attribute.role != "solution":
                    raise QueryError(f"to: {attribute.name} is not part of the solution")
            return cls((solution_filter,), escape_line(str(solution_filter)))
        solution = result.proposal.solution
        if solution is None:
            return cls((Filter(()),), "a solution")
        conditions: list[tuple[str, dict[str, object]]] = [
            (attribute.name, {"ne": attribute.type.plain(solution[attribute.name])})
            for attribute in cases.schema.solution
            if not attribute.numeric and solution[attribute.name] is not None
        ]
        if not conditions:
            conditions = [
                (attribute.name, condition)
                for attribute in cases.schema.solution
                if solution[attribute.name] is not None
                for condition in _build_margin_conditions(result, attribute, solution[attribute.name])
            ]
        filters = tuple(Filter.read({name: condition}, cases.table) for name, condition in conditions)
        return cls(filters, escape_line(" or ".join(map(str, filters))))

    def compute_mask(self, solutions: Table) -> Bools:
        """Return the mask of the rows that meet the target."""
        return np.asarray(np.any([solution_filter.passes(solutions) for solution_filter in self.filters], axis=0))

    def find_nearest_rows(self, cycle: Cycle, result: CycleResult, count: int) -> list[int]:
        """Return the rows of the `count` nearest eligible cases that meet the target."""
        request = get_original_request(result)
        query_conditions = request.where.conditions if request.where else ()
        sort_keys: set[tuple[float, int, int]] = set()
        for solution_filter in self.filters:
            where = Filter((*query_conditions, *solution_filter.conditions))
            target_request = request._replace(k=count, where=where if where.conditions else None, min_similarity=0.0)
            (candidates,) = cycle.search.nearest(result.query.table, target_request)
            neighbours = candidates.settled(Form.NEAREST)
            sequence_numbers = neighbours.cases.get_sequence_numbers(neighbours.rows)
            sort_keys.update(
                zip(neighbours.distances.tolist(), sequence_numbers.tolist(), neighbours.rows.tolist(), strict=True)
            )
        return [row for *_, row in sorted(sort_keys)[:count]]


def _build_margin_conditions(result: CycleResult, attribute: Attribute, value: object) -> list[dict[str, object]]:
    """Return the conditions under which a number is outside the voters' spread around `value`."""
    cases = result.cases
    cells = cases.column(attribute).cells
    margin = max(result.proposal.spread.get(attribute.name, 0.0), MIN_MARGIN * float(np.nanstd(cells)))
    centre = attribute.type.to_number(value)  # type: ignore[attr-defined]
    decimals = 1 - int(np.floor(np.log10(margin))) if margin else 9
    bounds = {"lt": round(centre - margin, decimals), "gt": round(centre + margin, decimals)}
    satisfiable = [operator for operator, bound in bounds.items() if ORDERING_OPERATORS[operator](cells, bound).any()]
    return [
        {operator: attribute.type.plain(cases.table.decode(attribute, bounds[operator]))}
        for operator in satisfiable or bounds
    ]
