"""The engine context that gives each call a `ClusterCycle`."""

import pickle
import uuid
import weakref

import numpy as np

from cbrkit.cases import CaseBase, Table
from cbrkit.cluster.cases import ClusterCases
from cbrkit.cluster.cycle import ClusterCycle
from cbrkit.cluster.errors import ClusterError
from cbrkit.cluster.protocols import CaseSource, SearchBackend
from cbrkit.cluster.repository import ClusterRepository
from cbrkit.cluster.revision import ClusterRevision
from cbrkit.cluster.search import SearchContext
from cbrkit.cluster.shard_search import FittedSimilarity, ShardSearcher
from cbrkit.config import ResolvedConfig
from cbrkit.core import Lock
from cbrkit.cycle import Cycle
from cbrkit.engine.context import EngineContext
from cbrkit.learning.calibrated_cycles import build_calibrated_cycle
from cbrkit.similarity import Gap
from cbrkit.store import CaseRepository, Journal, Memory, open_journal

type Spellings = dict[int, list[object]]


class ClusterContext(EngineContext):
    def __init__(
        self, resolved_config: ResolvedConfig, repository: CaseRepository, backend: SearchBackend, spellings: Spellings
    ) -> None:
        super().__init__(resolved_config, repository)
        self.backend = backend
        self._spellings = spellings
        self._latest_search_contexts: dict[str | None, SearchContext] = {}
        self._search_contexts: weakref.WeakKeyDictionary[Cycle, SearchContext] = weakref.WeakKeyDictionary()
        self._fit_lock = Lock()

    def with_config(self, resolved_config: ResolvedConfig) -> ClusterContext:
        return ClusterContext(resolved_config, self.repository, self.backend, self._spellings)

    def get_cycle(self, profile: str | None = None, cases: CaseBase | None = None) -> Cycle:
        if cases is not None and not isinstance(cases, ClusterCases):
            return build_calibrated_cycle(self.resolved_config, cases, profile)
        root = super().get_cycle(profile, None if cases is None else cases.root)
        with self._fit_lock:
            if root not in self._search_contexts:
                context = self._create_search_context(root, self._latest_search_contexts.get(profile))
                self._search_contexts[root] = self._latest_search_contexts[profile] = context
            return ClusterCycle(root, self._search_contexts[root])

    def _reset_caches(self, cases: CaseBase) -> None:
        super()._reset_caches(cases)
        self._latest_search_contexts = {}

    def _create_search_context(self, root: Cycle, previous: SearchContext | None) -> SearchContext:
        """Fitted measures are bound here, to all the cases, and the workers receive the result."""
        metric = root.search.metric
        if previous and not metric.similarity.fitted:
            return previous
        comparers = {slot: metric.comparer(slot) for slot in metric.similarity.fitted}
        shared_comparers = {slot: comparer for slot, comparer in comparers.items() if isinstance(comparer, Gap)}
        copied_comparers = {slot: comparer for slot, comparer in comparers.items() if slot not in shared_comparers}
        fit_id = uuid.uuid4().hex
        try:
            similarity = FittedSimilarity(
                model_id=previous.similarity.model_id if previous else fit_id,
                fit_id=fit_id,
                similarity=metric.similarity,
                shared_comparers=dict(shared_comparers),
                pickled_comparers=self.backend.serialize_plugins(copied_comparers),
                spellings=self._spellings,
            )
            handle = self.backend.broadcast_similarity(similarity)
        except (pickle.PicklingError, TypeError, AttributeError, ValueError) as error:
            raise ClusterError(f"a measure cannot be sent to the workers: {error}") from error
        return SearchContext(
            self.backend, similarity, handle, previous.local_searcher if previous else ShardSearcher(None)
        )


def open_cluster_context(
    resolved_config: ResolvedConfig, source: CaseSource, backend: SearchBackend, journal: Journal | None = None
) -> ClusterContext:
    """Read the source's vocabularies, and open the config's store unless its `journal` is given."""
    schema = resolved_config.schema
    empty_table = Table(schema, np.empty((0, len(schema.attributes))))
    spellings = _merge_vocabularies(empty_table, source, _list_slots_compared_by_code(resolved_config))
    store = resolved_config.config.store or Memory()
    revision = ClusterRevision.from_source(source, empty_table)
    repository = ClusterRepository(revision, journal or open_journal(store), is_persistent=store.is_persistent)
    return ClusterContext(resolved_config, repository, backend, spellings)


def _merge_vocabularies(table: Table, source: CaseSource, slots: set[int]) -> Spellings:
    """Add the shards' values to `table` in file order, and return the first spelling of those that have several."""
    spellings_by_code: dict[int, dict[int, object]] = {}
    for vocabularies in source.iter_vocabularies(slots):
        for slot, values in vocabularies.items():
            vocabulary = table.vocabularies[slot]
            for value in values:
                code = vocabulary.add_value(value)
                first_spelling = vocabulary.values[code]
                if vocabulary.type.plain(first_spelling) != vocabulary.type.plain(value):
                    spellings_by_code.setdefault(slot, {})[code] = first_spelling
    return {slot: list(spellings.values()) for slot, spellings in spellings_by_code.items()}


def _list_slots_compared_by_code(resolved_config: ResolvedConfig) -> set[int]:
    return {
        criterion.attribute.slot
        for profile in (None, *resolved_config.config.profiles)
        for criterion in resolved_config.build_similarity(profile).criteria
        if getattr(criterion.measure, "name", "") == "equality" and not criterion.attribute.numeric
    }
