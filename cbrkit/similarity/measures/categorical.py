"""Measures on categorical values: equality, and a table of pairs."""

from collections.abc import Callable, Hashable, Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from cbrkit.cases import Attribute, AttributeType, CaseBase
from cbrkit.core import Examples, Floats, Objects, quote
from cbrkit.similarity.comparers import Comparer, Equality, Gap, Pairwise
from cbrkit.similarity.kernels.cache import IncrementalArray
from cbrkit.similarity.measure import Measure

UnitInterval = Annotated[float, Field(ge=0, le=1)]


class Equal(Measure):
    """1 if the values are equal, else 0."""

    name: ClassVar[str] = "equality"

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        if attribute.type.comparison_type is not attribute.type:
            return _create_key_comparer(attribute.type.comparison_type.key)
        # The index stores numbers as float32, which merges close values, so numbers need an exact shape.
        return Gap(1.0, shape=lambda gap: (gap == 0) * 1.0) if attribute.numeric else Equality()


def _create_key_comparer(get_key: Callable[[Any], Hashable]) -> Pairwise:
    """Return the comparer for a type that gives each spelling of a value its own code."""
    numbers_by_key: dict[Hashable, int] = {}
    stored_numbers = IncrementalArray(
        lambda values: np.array([numbers_by_key.setdefault(get_key(value), len(numbers_by_key)) for value in values])
    )

    def compute_table(queries: Objects, stored_values: Sequence[Any]) -> Floats:
        case_numbers = stored_numbers(stored_values)
        query_numbers = np.array([numbers_by_key.get(get_key(query), -1) for query in queries])
        return np.asarray(query_numbers[:, None] == case_numbers, float)

    return Pairwise(lambda query, case: float(get_key(query) == get_key(case)), table=compute_table)


class PairTable(Measure):
    """Similarities listed pair by pair. A pair that is left out scores 1 if equal, else `otherwise`."""

    name: ClassVar[str] = "table"
    examples: ClassVar[Examples] = (
        {"pairs": {"red": {"pink": 0.8}}, "type": "category", "samples": ["red", "pink", "blue", "grey"]},
    )

    pairs: dict[Any, dict[Any, UnitInterval]] = Field(description="Query value -> case value -> similarity.")
    symmetric: bool = Field(True, description="Whether a pair also applies with query and case swapped.")
    otherwise: UnitInterval = Field(0, description="The similarity of two different values that are not listed.")

    def check(self, type: AttributeType) -> None:
        self._build_lookup(type)

    def _build_lookup(self, type: AttributeType) -> dict[tuple[Hashable, Hashable], float]:
        lookup: dict[tuple[Hashable, Hashable], float] = {}
        for query, row in self.pairs.items():
            for case, similarity in row.items():
                pair = type.key(type.parse(query)), type.key(type.parse(case))
                directed_pairs = [pair, pair[::-1]] if self.symmetric else [pair]
                for directed_pair in directed_pairs:
                    if lookup.setdefault(directed_pair, similarity) != similarity:
                        hint = "; for an asymmetric table, set `symmetric: false`" if self.symmetric else ""
                        raise ValueError(f"{quote(query)} and {quote(case)} have two similarities{hint}")
        return lookup

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        lookup = self._build_lookup(attribute.type.comparison_type)
        get_key = attribute.type.comparison_type.key

        def score_pair(query: object, case: object) -> float:
            pair = get_key(query), get_key(case)
            return lookup.get(pair, 1.0 if pair[0] == pair[1] else self.otherwise)

        return Pairwise(score_pair)
