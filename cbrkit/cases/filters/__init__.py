"""The `where` option: conditions on the cases that may be retrieved."""

from cbrkit.cases.filters.clauses import ORDERING_OPERATORS, Clause, Condition, Pairs, Where
from cbrkit.cases.filters.filter import Filter, list_filter_inputs

__all__ = ["ORDERING_OPERATORS", "Clause", "Condition", "Filter", "Pairs", "Where", "list_filter_inputs"]
