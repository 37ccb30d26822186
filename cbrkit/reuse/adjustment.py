"""The changes that adapters make to a neighbour's solution, and their formatting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cbrkit.cases import Attribute
from cbrkit.core import quote
from cbrkit.reuse.solutions import AttributeValues


@dataclass(frozen=True)
class Adjustment:
    """One change to one attribute of a neighbour's solution. Set one of `amount`, `scores` and `value`.

    Example:
        >>> print(Adjustment("price", "miles is 20,000 lower", amount=1200, cause="miles"))
        +1,200 because miles is 20,000 lower
    """

    attribute: str
    """The solution attribute that changes."""
    reason: str
    """The text that follows "because"."""
    amount: float | None = None
    """The amount that is added to a number."""
    scores: Mapping[Any, float] | None = None
    """By class, the amount added to the neighbour's score, which starts as 1 for its class and 0 for the others."""
    value: Any = None
    """The value that replaces the old one."""
    cause: str | None = None
    """The problem attribute that caused the change, if there is exactly one."""

    def __str__(self) -> str:
        if self.amount is not None:
            change = format_number(self.amount, "+")
        elif self.scores is not None:
            top_scores = sorted(self.scores.items(), key=lambda item: -item[1])[:1]
            change = ", ".join(f"{format_number(score, '+')} for {label}" for label, score in top_scores)
        elif isinstance(self.value, str | int | float):
            change = f"{self.attribute} becomes {format_value(self.value)}"
        else:
            change = f"{self.attribute} changes"
        return f"{change} because {self.reason}"


@dataclass(frozen=True)
class Adaptation:
    """One neighbour's adapted solution, with the adjustments that produced it.

    Example:
        >>> config = {"problem": {"area": "number"}, "solution": {"rent": "number"}}
        >>> reuse = {"adapt": {"use": "scale", "by": "area"}}
        >>> rents = cbrkit.load(config | {"reuse": reuse}, cases={"area": [50, 200], "rent": [500, 1800]})
        >>> print(rents.solve({"area": 75}).proposal.adaptations[0].adjustments[0])
        +250 because area is 75, not 50 (× 1.5)
    """

    solution: AttributeValues
    """The solution that entered the vote."""
    adjustments: Sequence[Adjustment]
    """The changes to the stored solution, in order."""


def format_number(number: float, sign: str = "", digits: int = 4) -> str:
    """Format `number` with `digits` significant digits, or with all digits of its integer part if it has more.

    >>> format_number(20000.4), format_number(0.123456, "+")
    ('20,000', '+0.1235')
    """
    if 10 ** (digits - 1) <= abs(number) < 1e15:
        return format(number, f"{sign},.0f")
    return format(number, f"{sign},.{digits}g")


def format_value(value: object) -> str:
    """Format an attribute's value for an explanation."""
    if isinstance(value, frozenset | set | tuple):
        items = value if isinstance(value, tuple) else sorted(value, key=str)
        return quote(", ".join(map(str, items)))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return f"{value:,}" if abs(value) >= 10_000 else str(value)  # a year has no thousands separator
    return format_number(value, digits=7) if isinstance(value, float) else quote(str(value))


def format_solution(solution: AttributeValues) -> str:
    return ", ".join(f"{name} {format_value(value)}" for name, value in solution.items())


def difference(attribute: Attribute, query: Any, case: Any) -> str:
    """Describe how a query's value differs from a case's, for `Adjustment.reason`.

    Args:
        attribute: The problem attribute.
        query: The query's value, or None if it is missing.
        case: The case's value, or None if it is missing.

    Returns:
        A clause such as "miles is 20,000 lower".

    Example:
        >>> difference(engine.cases.schema.find("area"), 60, 75)
        'area is 15 lower'
    """
    if query is None:
        return f"{attribute.name} is not given"
    if case is None:
        return f"{attribute.name} is missing in the case"
    if attribute.numeric and isinstance(query, int | float):
        direction = "lower" if query < case else "higher"
        return f"{attribute.name} is {format_number(abs(query - case))} {direction}"
    return f"{attribute.name} is {format_value(query)}, not {format_value(case)}"
