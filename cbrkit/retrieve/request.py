"""The parameters of a retrieval, other than the queries."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from cbrkit.cases import Filter

MAX_NEIGHBOURS = 100_000


class Form(IntEnum):
    """The tie policy: how to list the cases when several tie for the k-th rank."""

    NEAREST = 0
    """At most k cases. The tie order of the case base decides between equally near cases."""
    VOTERS = 1
    """Every tied case, each with an equal share of the remaining ranks."""
    POOLED = 2
    """As VOTERS, but cases with equal problems and categorical solutions are one entry, with their shares summed."""


class Request(NamedTuple):
    """The parameters of a retrieval, other than the queries.

    Example:
        >>> Request(k=3)._replace(form=Form.VOTERS).k
        3
    """

    k: int
    """The number of cases to retrieve."""
    form: Form = Form.NEAREST
    """The tie policy. With any but NEAREST, a case needs a solution value and a compared value to be eligible."""
    weights: Mapping[str, float] | None = None
    """Overrides of the configured weights, by attribute name."""
    where: Filter | None = None
    """The filter that eligible cases must pass."""
    min_similarity: float = 0.0
    """The minimum similarity of an eligible case."""
    look_ahead: bool = False
    """Whether to compute the distance of the (k + 1)-th case, as `Neighbours.beyond`."""
