"""The ordinary cycle, on the rows that one call has fetched."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from cbrkit.cluster.cases import ClusterCases
from cbrkit.cluster.search import ClusterSearch, SearchContext
from cbrkit.cluster.serialization import serialize_cases
from cbrkit.core import Ints
from cbrkit.cycle import Cycle
from cbrkit.retrieve import Form, Request
from cbrkit.retrieve.retriever import NearestCases
from cbrkit.reuse import Reuser
from cbrkit.revise import Reviser


class ClusterCycle(Cycle):
    search: ClusterSearch
    caches_candidates = False
    supports_refitting = False

    def __init__(self, root: Cycle, context: SearchContext) -> None:
        """`root` never searches. It keeps the plugins that are bound to its revision, from call to call."""
        assert isinstance(root.cases, ClusterCases)
        metric = root.search.metric.with_cases(root.cases.create_view())
        metric.comparers = root.search.metric.comparers
        super().__init__(root.phases, ClusterSearch(metric, context))
        self._root = root

    def with_reuser(self, reuser: Reuser) -> Cycle:
        return ClusterCycle(self._root.with_reuser(reuser), self.search.context)

    def get_bound_plugin(self, plugin: Reuser | Reviser) -> Any:
        return self._root.get_bound_plugin(plugin)

    def create_batch_cycle(self, left_out: Ints | None) -> tuple[Cycle, Ints | None]:
        cycle = ClusterCycle(self._root, self.search.context)
        if left_out is not None:
            rows, inverse = np.unique(left_out, return_inverse=True)
            left_out = cycle.search.cases.cache_rows(serialize_cases(self.cases, rows, None))[inverse]
        return cycle, left_out

    @contextmanager
    def stream_chunks(self, request: Request) -> Iterator[None]:
        search = self.search
        search.retained_row_count = len(self.cases.table)
        is_default_retriever = type(self.phases.retriever) is NearestCases
        search.solutions_only = is_default_retriever and not self.phases.revisers and request.form == Form.POOLED
        yield
        search.retained_row_count, search.solutions_only = None, False
