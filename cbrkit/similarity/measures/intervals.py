"""Measures on intervals."""

from collections.abc import Iterable
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from cbrkit.cases import Attribute, AttributeType, CaseBase, Date, Integer, Interval, Quantity
from cbrkit.core import Examples, Floats, Objects
from cbrkit.similarity.comparers import Comparer, Pairwise
from cbrkit.similarity.kernels.cache import IncrementalArray, StoredValues
from cbrkit.similarity.measure import Measure


class Overlap(Measure):
    """s = the length of the intersection / that of the union. Integers and dates count both end points."""

    name: ClassVar[str] = "overlap"
    examples: ClassVar[Examples] = ({}, {"over": "query"}, {"over": "case"})

    over: Literal["both", "query", "case"] = Field(
        "both", description="Whose length is the divisor. If that is 0, s is 1 when the intervals touch."
    )

    def check(self, type: AttributeType) -> None:
        if not isinstance(type, Interval):
            raise ValueError(f"{self.label} needs the type interval")

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        assert isinstance(attribute.type, Interval)
        bound_type = attribute.type.of
        assert isinstance(bound_type, Quantity)
        is_discrete = isinstance(bound_type, Integer | Date)  # then the upper bound is inclusive

        def encode_bounds(intervals: Iterable[Any]) -> Floats:
            to_number = bound_type.to_number
            return np.array([(to_number(low), to_number(high) + is_discrete) for low, high in intervals])

        stored_bounds = IncrementalArray(encode_bounds)

        def score_pairs(queries: Iterable[object], cases: Iterable[object]) -> Floats:
            return self._score_bounds(encode_bounds(queries), encode_bounds(cases))

        def compute_table(queries: Objects, stored_values: StoredValues) -> Floats:
            case_bounds = stored_bounds(stored_values)
            return np.array([self._score_bounds(query_bounds, case_bounds) for query_bounds in encode_bounds(queries)])

        return Pairwise(lambda query, case: float(score_pairs([query], [case])[0]), score_pairs, compute_table)

    def _score_bounds(self, query_bounds: Floats, case_bounds: Floats) -> Floats:
        query_low, query_high = np.moveaxis(query_bounds, -1, 0)
        case_low, case_high = np.moveaxis(case_bounds, -1, 0)
        overlap = np.minimum(query_high, case_high) - np.maximum(query_low, case_low)
        match self.over:
            case "query":
                divisor = query_high - query_low
            case "case":
                divisor = case_high - case_low
            case "both":
                divisor = np.maximum(query_high, case_high) - np.minimum(query_low, case_low)
        ratio = np.maximum(overlap, 0) / np.where(divisor > 0, divisor, 1)
        return np.asarray(np.where(divisor > 0, ratio, overlap >= 0))
