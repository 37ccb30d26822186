"""The base class of the cycles that intercept another cycle's retrieval."""

from collections.abc import Iterator

from cbrkit.cases import Table
from cbrkit.core import Ints
from cbrkit.cycle import Cycle
from cbrkit.retrieve import Candidates, Request
from cbrkit.reuse import Reuser
from cbrkit.revise import Reviser


class CycleWrapper(Cycle):
    """Delegates retrieval and plugin binding to `source`, which may be a subclass that overrides them."""

    def __init__(self, source: Cycle) -> None:
        super().__init__(source.phases, source.search, source.where)
        self._source = source

    def unwrap(self) -> Cycle:
        return self._source.unwrap()

    def get_bound_plugin(self, plugin: Reuser | Reviser) -> object:
        return self._source.get_bound_plugin(plugin)

    def retrieve(self, queries: Table, request: Request, left_out: Ints | None = None) -> Iterator[Candidates]:
        return self._source.retrieve(queries, request, left_out)
