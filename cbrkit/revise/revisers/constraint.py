"""A reviser that enforces a condition on every answer."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from cbrkit.cases import CaseBase, Quantity, Query, Schema, Table
from cbrkit.cases.expressions.parser import Expression, ExpressionText, compile_assignments
from cbrkit.core import Bools, Examples, Floats
from cbrkit.retrieve import Neighbours
from cbrkit.reuse import Proposal
from cbrkit.reuse.solutions import encode_row
from cbrkit.revise.cells import get_solution_slots, round_cells
from cbrkit.revise.reviser import Reviser, repaired

NAMESPACES = ("query", "solution")


class Constraint(Reviser):
    """A condition on `query` and `solution` that holds for every answer, even after later revisers' repairs."""

    name: ClassVar[str] = "constraint"
    examples: ClassVar[Examples] = (
        {"require": "solution.price <= 9000", "when": "query.year < 2015", "repair": {"price": 9000}},
        {"require": "solution.verdict == 'skip'", "when": "query.condition == 'poor'"},
        {"require": "solution.price > 5000", "otherwise": "abstain"},
    )

    require: ExpressionText = Field(description="The condition that must hold.")
    when: ExpressionText = Field("true", description="When it applies.")
    repair: dict[str, ExpressionText] = Field(
        {}, description="Solution attribute -> the value to try if it does not hold."
    )
    otherwise: Literal["next", "abstain"] = Field(
        "next", description="If it still does not hold: try the next best candidate, or give no answer."
    )
    unknown: Literal["fail", "pass"] = Field("fail", description="The result if it depends on a missing value.")
    because: str | None = Field(None, description="The reason that answers give; by default, the condition itself.")

    @property
    def insists(self) -> bool:
        return True

    def check(self, schema: Schema) -> None:
        BoundConstraint(self, schema)

    def list_expressions(self, schema: Schema) -> list[Expression]:
        constraint = BoundConstraint(self, schema)
        return [constraint.precondition, constraint.requirement, *(expression for _, expression in constraint.repairs)]

    def bind(self, cases: CaseBase) -> BoundConstraint:
        return BoundConstraint(self, cases.schema)

    def revise(self, query: Query, proposal: Proposal, neighbours: Neighbours) -> Proposal:
        return self.bind(neighbours.cases).revise(query, proposal, neighbours)


class BoundConstraint:
    def __init__(self, options: Constraint, schema: Schema) -> None:
        self.options = options
        self.precondition = Expression(options.when, schema, NAMESPACES)
        self.requirement = Expression(options.require, schema, NAMESPACES)
        self.repairs = compile_assignments(options.repair, schema, NAMESPACES, "repair")

    def revise(self, query: Query, proposal: Proposal, neighbours: Neighbours) -> Proposal:
        options = self.options
        table = encode_row(query.table, {**query, **(proposal.solution or {})})
        results = self._evaluate_constraint(table)
        if self._is_accepted(results).item():
            return proposal
        reason = options.because or f"{options.require} must hold"
        if np.isnan(results).item():
            reason += ", which cannot be checked"
            if missing_names := self._list_missing_attributes(query):
                reason += f" without {', '.join(missing_names)}"
        elif self.repairs:
            repaired_table, is_repaired = self._repair_rows(table)
            if is_repaired.item():
                values = repaired_table.record(0, dict(self.repairs))
                return repaired(proposal, values, reason, table.schema)
        return Proposal.veto(reason) if options.otherwise == "next" else Proposal.abstain(reason)

    def revise_many(self, proposed: Table) -> Floats:
        results = self._evaluate_constraint(proposed)
        slots = get_solution_slots(proposed.schema)
        cells = np.where(self._is_accepted(results)[:, None], proposed.cells[:, slots], np.nan)
        if self.repairs and (violating_rows := np.flatnonzero(results == 0)).size:
            repaired_table, is_repaired = self._repair_rows(proposed.take(violating_rows))
            cells[violating_rows[is_repaired]] = repaired_table.cells[is_repaired, slots]
        return cells

    def _evaluate_constraint(self, table: Table) -> Floats:
        """Return for each row 1 if the constraint is satisfied, 0 if it is violated, and NaN if that is unknown."""
        results = _evaluate_rows(self.requirement, table)
        if self.options.when == "true":
            return results
        exemptions = 1 - _evaluate_rows(self.precondition, table)
        return np.where((exemptions == 1) | (results == 1), 1, exemptions + results)

    def _is_accepted(self, results: Floats) -> Bools:
        return np.asarray(results != 0 if self.options.unknown == "pass" else results == 1)

    def _list_missing_attributes(self, query: Query) -> list[str]:
        references = self.precondition.references + self.requirement.references
        names = dict.fromkeys(reference.attribute.name for reference in references if reference.namespace == "query")
        return [name for name in names if name not in query]

    def _repair_rows(self, table: Table) -> tuple[Table, Bools]:
        """Return a repaired copy of `table`, and the mask of its rows that are valid and satisfy the constraint."""
        repaired_table = Table(table.schema, table.cells.copy(), table.vocabularies, table.unseen_values)
        is_valid = np.ones(len(table), bool)
        for attribute, expression in self.repairs:
            cells = round_cells(attribute, _evaluate_rows(expression, table))
            repaired_table.cells[:, attribute.slot] = cells
            is_valid &= attribute.type.admits(cells) if isinstance(attribute.type, Quantity) else ~np.isnan(cells)
        return repaired_table, is_valid & (self._evaluate_constraint(repaired_table) == 1)


def _evaluate_rows(expression: Expression, table: Table) -> Floats:
    return expression.evaluate_cells(lambda _, attribute: table.column(attribute), table, len(table))
