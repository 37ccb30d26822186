"""An adapter for cbrkit."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from pydantic import Field

from cbrkit.cases import Query
from cbrkit.reuse import Adapter, Adjustment


class Starter(Adapter):
    """Raises each number of a past solution by a fixed rate, as for inflation."""

    name: ClassVar[str] = "starter"

    rate: float = Field(0.02, description="0.02 adds 2%.")

    def adapt(self, query: Query, case: Mapping[str, Any], solution: Mapping[str, Any]) -> Iterator[Adjustment]:
        for name, value in solution.items():
            if isinstance(value, float):
                yield Adjustment(name, f"values have risen by {self.rate:.0%}", amount=value * self.rate)
