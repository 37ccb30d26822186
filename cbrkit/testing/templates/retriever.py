"""A retriever for cbrkit."""

from collections.abc import Sequence
from typing import ClassVar

from pydantic import Field

from cbrkit import Neighbours, Retriever
from cbrkit.cases import Query


class Starter(Retriever):
    """Of the k nearest cases, only those that are almost as near as the nearest."""

    name: ClassVar[str] = "starter"

    margin: float = Field(0.1, ge=0, description="How much farther than the nearest a case may be.")

    def choose(self, query: Query, pool: Neighbours, k: int) -> Sequence[int]:
        max_distance = pool.distances[0] + self.margin
        return [rank for rank, distance in enumerate(pool.distances[:k]) if distance <= max_distance]
