"""The keyword arguments that every query method accepts."""

from collections.abc import Mapping
from typing import TypedDict

from cbrkit.cases.filters import Where


class QueryOptions(TypedDict, total=False):
    """Per-call overrides of the config.

    Example:
        >>> options = QueryOptions(weights={"area": 2}, where={"price": {"le": 9000}})
    """

    weights: Mapping[str, float] | None
    """Weights by attribute name, which replace the config's."""
    where: Where | None
    """Conditions that a case must meet, such as {"fuel": "diesel", "price": {"le": 9000}} or
    "case.sold < query.sold", or a list of these. They apply in addition to the config's `retrieve.where`."""
    profile: str | None
    """The name of one of the config's `profiles`."""
