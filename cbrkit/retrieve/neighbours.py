"""The cases retrieved for one or more queries, as columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cbrkit.cases import Attribute, Case, CaseBase
from cbrkit.core import Floats, Ints, Objects
from cbrkit.similarity import Metric


@dataclass(eq=False)
class Neighbours:
    """An entry for each neighbour, nearest first. Query i has the entries from starts[i] to starts[i + 1].

    Example:
        >>> neighbours = engine.retrieve({"area": 60}).neighbours
        >>> neighbours.values("area").tolist()
        [55.0, 70.0, 40.0]
    """

    cases: CaseBase
    """The revision that was searched."""
    starts: Ints
    """Each query's first entry, then the number of entries."""
    rows: Ints
    """Each entry's row in `cases.table`."""
    distances: Floats
    """Each entry's distance to its query."""
    shares: Floats
    """Each entry's share of the k ranks: 1, or less in a tie for the last rank."""
    beyond: Floats
    """For each query, the distance of the (k + 1)-th case if `look_ahead` was set; infinite if there is none."""
    means: Mapping[int, Floats] = field(default_factory=dict)
    """If entries are pooled: by slot, the means of their numeric solutions."""
    is_pooled: bool = False
    """Whether some entry represents several cases. Only its solution's values are then meaningful."""
    metric: Metric | None = None
    """The metric of the distances, with the request's weights. The cycle sets it before reuse."""
    points: Ints | None = None
    """If entries are pooled: each entry's point, from which `Candidates.count_pooled_cases` gets its size."""

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def owners(self) -> Ints:
        """Each entry's query index."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @property
    def similarities(self) -> Floats:
        """Each entry's similarity to its query."""
        return 1 - self.distances

    @property
    def ids(self) -> Objects:
        """Each entry's case id."""
        return self.cases.ids_of(self.rows)

    def cells(self, attribute: Attribute) -> Floats:
        """Return each entry's encoded value: a number or a code, or NaN if it is missing.

        Args:
            attribute: An attribute of `cases.schema`.
        """
        means = self.means.get(attribute.slot)
        return self.cases.table.cells[self.rows, attribute.slot] if means is None else means

    def values(self, name: str) -> Objects:
        """Return each entry's value of one attribute.

        Args:
            name: The attribute's name.

        Returns:
            Floats for a number (NaN if missing), else objects (None if missing).

        Raises:
            ValueError: No attribute has this `name`.
        """
        attribute = self.cases.schema.find(name)
        if attribute.slot in self.means:
            return self.means[attribute.slot]
        return self.cases.table.column(attribute, self.rows).array()

    def case(self, entry: int) -> Case:
        """Return the case of one entry.

        Args:
            entry: An index into `rows`.
        """
        return self.cases.case(int(self.rows[entry]))

    def of(self, query: int) -> Neighbours:
        """Return the neighbours of one query.

        Args:
            query: The query's index.
        """
        if len(self.starts) == 2:
            return self
        entries = slice(self.starts[query], self.starts[query + 1])
        return Neighbours(
            self.cases,
            np.array([0, entries.stop - entries.start]),
            self.rows[entries],
            self.distances[entries],
            self.shares[entries],
            self.beyond[query : query + 1],
            {slot: means[entries] for slot, means in self.means.items()},
            self.is_pooled,
            self.metric,
        )
