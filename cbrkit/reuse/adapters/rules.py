"""Adapters that are specified in the config: proportional scaling, and rules."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from cbrkit.cases import Attribute, CaseBase, Column, Query, Schema, Table
from cbrkit.cases.expressions.evaluator import Scope
from cbrkit.cases.expressions.parser import Expression, ExpressionText, compile_assignments
from cbrkit.core import Examples, Floats
from cbrkit.retrieve import Neighbours
from cbrkit.reuse.adapter import Adapter
from cbrkit.reuse.adjustment import Adjustment, format_number, format_value
from cbrkit.reuse.solutions import AttributeValues, encode_row, encode_value, find_numeric_attribute
from cbrkit.similarity.measures.numbers import check_ratio_scale

NAMESPACES = ("query", "case", "solution")


class Scale(Adapter):
    """Multiplies a number by the ratio of the query's value to the case's: twice the area, twice the price.

    A neighbour is unchanged if either value is missing, the case's is 0, or their signs differ.
    """

    name: ClassVar[str] = "scale"
    examples: ClassVar[Examples] = ({"by": "miles", "power": -0.2},)

    by: str = Field(description="The numeric problem attribute that the solution is proportional to.")
    attribute: str | None = Field(None, description="What to scale. Needed if the solution has several numbers.")
    power: float = Field(1, ge=-10, le=10, description="The ratio's exponent: -1 is inverse proportion.")

    def check(self, schema: Schema) -> None:
        for attribute in self._resolve_attributes(schema):
            check_ratio_scale(f"{attribute.name}: scaling", attribute.type)

    def adapt(self, query: Query, case: AttributeValues, solution: AttributeValues) -> Iterator[Adjustment]:
        table = query.table
        source, target = self._resolve_attributes(table.schema)
        case_cells = np.array([encode_value(table, source, case[source.name])])
        factor = self._compute_factors(table.cells[:, source.slot], case_cells).item()
        if factor != 1 and solution[target.name] is not None:
            comparison = f"{source.name} is {format_value(query[source.name])}, not {format_value(case[source.name])}"
            amount = encode_value(table, target, solution[target.name]) * (factor - 1)
            yield Adjustment(target.name, f"{comparison} (× {format_number(factor)})", amount=amount, cause=source.name)

    def adapt_many(self, queries: Table, neighbours: Neighbours, solutions: Mapping[str, Column]) -> dict[str, Floats]:
        source, target = self._resolve_attributes(queries.schema)
        factors = self._compute_factors(queries.cells[neighbours.owners, source.slot], neighbours.cells(source))
        return {target.name: solutions[target.name].cells * factors}

    def _resolve_attributes(self, schema: Schema) -> tuple[Attribute, Attribute]:
        """Return the attributes that `by` and `attribute` name."""
        numeric_inputs = [attribute for attribute in schema.problem if attribute.numeric]
        return schema.find(self.by, numeric_inputs), find_numeric_attribute(schema, self.attribute)

    def _compute_factors(self, query_cells: Floats, case_cells: Floats) -> Floats:
        with np.errstate(all="ignore"):
            ratios = query_cells / case_cells
            factors = ratios**self.power
        return np.where((ratios >= 0) & np.isfinite(ratios + factors), factors, 1.0)


class Rule(Adapter):
    """Changes a neighbour's solution by expressions over `query`, `case` and `solution`.

    A neighbour is unchanged if the condition, or a new value, depends on a missing value.
    """

    name: ClassVar[str] = "rule"
    examples: ClassVar[Examples] = (
        {"when": "query.fuel == 'diesel' and case.fuel != 'diesel'", "add": {"price": 800}},
        {"multiply": {"price": "1.05 ** (query.year - case.year)"}},
        {"when": "query.condition < case.condition", "set": {"verdict": "skip"}},
    )

    when: ExpressionText = Field("true", description="The condition.")
    add: dict[str, ExpressionText] = Field({}, description="Solution attribute -> the amount to add.")
    multiply: dict[str, ExpressionText] = Field({}, description="Solution attribute -> the factor.")
    set: dict[str, ExpressionText] = Field({}, description="Solution attribute -> its new value.")
    because: str | None = Field(None, description="The reason that explanations give; by default, the rule itself.")

    @model_validator(mode="after")
    def _require_action(self) -> Self:
        if not (self.add or self.multiply or self.set):
            raise ValueError("a rule needs `add`, `multiply` or `set`")
        return self

    def check(self, schema: Schema) -> None:
        BoundRule(self, schema)

    def list_expressions(self, schema: Schema) -> list[Expression]:
        rule = BoundRule(self, schema)
        return [rule.condition, *(action.expression for action in rule.actions)]

    def bind(self, cases: CaseBase) -> BoundRule:
        return BoundRule(self, cases.schema)

    def adapt(self, query: Query, case: AttributeValues, solution: AttributeValues) -> Iterator[Adjustment]:
        return BoundRule(self, query.table.schema).adapt(query, case, solution)


class RuleAction(NamedTuple):
    operation: str
    attribute: Attribute
    expression: Expression

    def compute_cells(self, scope: Scope, table: Table, row_count: int) -> Floats:
        """Return the attribute's cells after the action."""
        operand = self.expression.evaluate_cells(scope, table, row_count)
        if self.operation == "set":
            return operand
        cells = scope("solution", self.attribute).cells
        with np.errstate(over="ignore"):
            return np.asarray(cells + operand if self.operation == "add" else cells * operand)


class BoundRule:
    def __init__(self, options: Rule, schema: Schema) -> None:
        self.options = options
        self.condition = Expression(options.when, schema, NAMESPACES)
        self.actions: list[RuleAction] = []
        for operation, texts in (("add", options.add), ("multiply", options.multiply), ("set", options.set)):
            assignments = compile_assignments(texts, schema, NAMESPACES, operation, is_amount=operation != "set")
            self.actions += [RuleAction(operation, attribute, expression) for attribute, expression in assignments]
        if len({action.attribute for action in self.actions}) < len(self.actions):
            raise ValueError("a rule changes an attribute only once; write two rules, which run in order")

    def adapt_many(self, queries: Table, neighbours: Neighbours, solutions: Mapping[str, Column]) -> dict[str, Floats]:
        def get_column(namespace: str, attribute: Attribute) -> Column:
            if namespace == "query":
                return queries.column(attribute, neighbours.owners)
            if namespace == "case":
                return neighbours.cases.table.column(attribute, neighbours.rows)
            return solutions[attribute.name]

        return self._compute_changes(get_column, queries, len(neighbours))

    def adapt(self, query: Query, case: AttributeValues, solution: AttributeValues) -> Iterator[Adjustment]:
        table = encode_row(query.table, solution)
        tables = {"query": query.table, "case": encode_row(query.table, case), "solution": table}
        changes = self._compute_changes(lambda namespace, attribute: tables[namespace].column(attribute), table, 1)
        for action in self.actions:
            attribute = action.attribute
            new_cell = changes[attribute.name].item()
            reason = self._describe_action(action)
            cause = self._find_cause(action)
            old_cell = table.cells.item(0, attribute.slot)
            if np.isnan(old_cell):
                if not np.isnan(new_cell):
                    yield Adjustment(attribute.name, reason, value=table.decode(attribute, new_cell), cause=cause)
            elif attribute.numeric:
                if new_cell != old_cell:
                    yield Adjustment(attribute.name, reason, amount=new_cell - old_cell, cause=cause)
            else:
                value = table.decode(attribute, new_cell)
                if attribute.type.key(value) != attribute.type.key(solution[attribute.name]):
                    yield Adjustment(attribute.name, reason, value=value, cause=cause)

    def _compute_changes(self, scope: Scope, table: Table, row_count: int) -> dict[str, Floats]:
        """Apply all actions in the rows where the condition is true and every result is finite."""
        is_applicable = self.condition.evaluate_cells(scope, table, row_count) == 1
        new_cells = {action.attribute: action.compute_cells(scope, table, row_count) for action in self.actions}
        for cells in new_cells.values():
            is_applicable &= np.isfinite(cells)
        return {
            attribute.name: np.where(is_applicable, cells, scope("solution", attribute).cells)
            for attribute, cells in new_cells.items()
        }

    def _describe_action(self, action: RuleAction) -> str:
        if self.options.because:
            return self.options.because
        if self.condition.references:
            return self.condition.text
        return f"a rule says {action.operation} {action.expression.text}"

    def _find_cause(self, action: RuleAction) -> str | None:
        """Return the problem attribute that the condition and the action read, if there is exactly one."""
        references = self.condition.references + action.expression.references
        names = {reference.attribute.name for reference in references if reference.attribute.role == "problem"}
        return names.pop() if len(names) == 1 else None
