"""The interface of an adapter, which adjusts a neighbour's solution to the query before the vote."""

from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar, Protocol

from pydantic import Field

from cbrkit.cases import Column, Query, Table
from cbrkit.core import Floats
from cbrkit.retrieve import Neighbours
from cbrkit.reuse.adjustment import Adjustment
from cbrkit.reuse.solution_plugin import SolutionPlugin
from cbrkit.reuse.solutions import AttributeValues

type AdapterResult = Iterable[Adjustment] | Adjustment | AttributeValues | None
"""What `Adapter.adapt` returns: adjustments, the new values by name, or None for no change."""


class BoundAdapter(Protocol):
    """The result of `Adapter.bind`. It may also define `adapt_many` and `limits`."""

    def adapt(self, query: Query, case: AttributeValues, solution: AttributeValues) -> AdapterResult: ...


class Adapter(SolutionPlugin):
    """Changes one neighbour's solution to account for how its problem differs. Adapters run in order.

    Example:
        >>> class PerSquareMetre(cbrkit.Adapter):
        ...     def adapt(self, query, case, solution):
        ...         return {"rent": solution["rent"] * query["area"] / case["area"]}
        >>> config = {"problem": {"area": "number"}, "solution": {"rent": "number"}}
        >>> cases = {"area": [50, 100], "rent": [500, 1000]}
        >>> rents = cbrkit.load(config | {"reuse": {"adapt": [PerSquareMetre()]}}, cases=cases)
        >>> rents.solve({"area": 60}).solution
        {'rent': 600.0}
    """

    kind: ClassVar[str] = "adapter"
    default: ClassVar[str | None] = "rule"
    built_ins: ClassVar[Mapping[str, str]] = {
        "additive": "cbrkit.reuse.adapters.additive:Additive",
        "boosted": "cbrkit.reuse.adapters.boosted:Boosted",
        "rule": "cbrkit.reuse.adapters.rules:Rule",
        "scale": "cbrkit.reuse.adapters.rules:Scale",
        "substitute": "cbrkit.reuse.adapters.substitute:Substitute",
    }

    def adapt(self, query: Query, case: AttributeValues, solution: AttributeValues) -> AdapterResult:
        """Adapt one neighbour's solution. A subclass must define this method.

        Args:
            query: The problem to solve.
            case: All of the neighbour's stored values, by name.
            solution: The neighbour's solution after the preceding adapters.

        Returns:
            One or more adjustments, a mapping of the values that change, or None for no change.
        """
        raise NotImplementedError("an adapter defines `adapt`")

    def adapt_many(
        self, queries: Table, neighbours: Neighbours, solutions: Mapping[str, Column]
    ) -> Mapping[str, Floats] | None:
        """Adapt all neighbours at once. If this optional method is defined, `adapt` is called only for explanations.

        Args:
            queries: The problems, one in each row.
            neighbours: The neighbours of all queries.
            solutions: The neighbours' solutions after the preceding adapters, by attribute name.

        Returns:
            For each attribute that changes, by name: a new cell for each neighbour, or a (neighbours, classes) array
            to add to the class scores, whose columns are the codes from 0. None falls back to `adapt`.
        """
        return None

    def limits(self) -> Mapping[str, tuple[float, float]]:
        """Declare the range to which the vote's result is clipped.

        Returns:
            The minimum and the maximum, by attribute name. By default there are none.
        """
        return {}

    @classmethod
    def from_function(cls, function: Callable[..., AdapterResult]) -> Adapter:
        return FunctionAdapter(function=function)


class FunctionAdapter(Adapter):
    """Wraps a function with the signature of `adapt`."""

    function: Callable[..., AdapterResult] = Field(description="The function.")

    def adapt(self, query: Query, case: AttributeValues, solution: AttributeValues) -> AdapterResult:
        return self.function(query, case, dict(solution))

    @property
    def label(self) -> str:
        return f"the adapter {getattr(self.function, '__name__', 'function')!r}"

    def to_config(self) -> Callable[..., AdapterResult]:
        return self.function
