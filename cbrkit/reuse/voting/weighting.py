"""The options that determine each neighbour's weight."""

from typing import Literal

import numpy as np
from pydantic import Field

from cbrkit.cases import Number, Schema
from cbrkit.core import DataError, Floats, fold, quote
from cbrkit.retrieve import Neighbours
from cbrkit.reuse.reuser import Reuser
from cbrkit.reuse.solutions import AttributeValues
from cbrkit.reuse.voting import kernels

WEIGHTING_CODES = {
    "uniform": kernels.UNIFORM,
    "distance": kernels.DISTANCE,
    "similarity": kernels.SIMILARITY,
    "triangular": kernels.TRIANGULAR,
}
INVALID_WEIGHT = -1.0


class Weighing(Reuser):
    """A base class for reusers that give nearer cases a larger weight.

    Example:
        >>> neighbours = engine.retrieve({"area": 50}, k=2).neighbours
        >>> Weighing(weights="distance").support(neighbours).round(2)
        array([0.67, 0.33])
    """

    weights: Literal["uniform", "distance", "similarity", "triangular"] = Field(
        "distance",
        description="A neighbour's weight is 1, 1/D^power, 1 - D, or how much nearer it is than the (k + 1)-th case.",
    )
    power: float = Field(1, gt=0, le=100, description="For `weights: distance`.")
    case_weights: str | None = Field(
        None, description="A numeric `info` column that multiplies each case's weight. A missing value counts as 1."
    )

    @property
    def looks_ahead(self) -> bool:
        return self.weights == "triangular"

    def check(self, schema: Schema) -> None:
        super().check(schema)
        if self.case_weights is not None:
            column = schema.find(self.case_weights, schema.info)
            if not column.numeric and column.type.name != "any":
                raise ValueError(f"case_weights: {column.name} is a {column.type.name}; it must be a number")

    def check_case(self, values: AttributeValues) -> None:
        if not self.case_weights:
            return
        for name, value in values.items():
            if fold(name) == fold(self.case_weights) and _parse_weight(value) < 0:
                raise ValueError(f"{name} is {quote(value)}; a weight is a number of 0 or more")

    def support(self, neighbours: Neighbours, factors: Floats | None = None) -> Floats:
        """Compute the neighbours' weights. A subclass may override this method.

        Args:
            neighbours: The neighbours of one query or of several.
            factors: An additional multiplier for each neighbour's weight.

        Returns:
            A weight for each neighbour. The weights of one query sum to 1, unless all are 0.

        Raises:
            DataError: If a neighbour's value in the `case_weights` column is negative or not a number.
        """
        shares = neighbours.shares if factors is None else neighbours.shares * factors
        if self.case_weights is not None:
            shares = shares * _read_case_weights(self.case_weights, neighbours)
        support = np.empty(len(shares))
        weighting = WEIGHTING_CODES[self.weights]
        kernels.compute_weights(
            neighbours.starts, neighbours.distances, shares, neighbours.beyond, weighting, float(self.power), support
        )
        return support


def _read_case_weights(name: str, neighbours: Neighbours) -> Floats:
    column = neighbours.cases.table.column(name, neighbours.rows)
    weights = column.cells
    if not column.attribute.numeric:
        distinct, inverse = column.distinct()
        weights = np.array([_parse_weight(value) for value in distinct.values()])[inverse]
    if (invalid_entries := np.flatnonzero(weights < 0)).size:
        case_id = neighbours.ids[invalid_entries[0]]
        value = column.values()[invalid_entries[0]]
        raise DataError(f"case {quote(case_id)} has {name} {quote(value)}; a weight is a number of 0 or more")
    return np.nan_to_num(weights, nan=1.0)


def _parse_weight(value: object) -> float:
    try:
        return Number().to_cell(value)
    except ValueError:
        return INVALID_WEIGHT
