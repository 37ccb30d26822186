"""An aggregate for cbrkit."""

from typing import ClassVar

from cbrkit.similarity import Aggregate


class Starter(Aggregate):
    """D = (Σ w·d³ / Σ w)^(1/3): one large distance counts more than under `euclidean`."""

    name: ClassVar[str] = "starter"

    @property
    def power(self) -> float:
        return 3.0
