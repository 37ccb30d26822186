"""The query plans of one engine, which outlive the revisions of its cases."""

from copy import copy
from dataclasses import dataclass
from typing import NamedTuple

from cbrkit.core import Floats, Lock
from cbrkit.core.cache import BoundedCache
from cbrkit.index.axes.base import Axis, GapAxis, RadialAxis
from cbrkit.index.axes.set_axis import SetAxis
from cbrkit.index.axes.table_axis import TableAxis
from cbrkit.index.lookup_tables import LookupCache
from cbrkit.index.query_plan import QueryPlan
from cbrkit.similarity import Gap, Metric, Pairwise, Radial
from cbrkit.similarity.kernels.set_comparer import SetComparer

type Slots = tuple[int, ...]
"""A set of attributes, as their slots in ascending order."""

MAX_CACHED_PLANS = 256
MAX_CACHED_MASKS = 1024

# The first match applies, so a subclass precedes its base class.
AXIS_TYPES: dict[type, type[Axis]] = {Gap: GapAxis, Radial: RadialAxis, SetComparer: SetAxis, Pairwise: TableAxis}


class ComparedAttributes(NamedTuple):
    """The attributes that some queries compare, and their weights as the kernels multiply them."""

    slots: Slots
    factors: Floats


@dataclass(eq=False, slots=True)
class PlanCacheEntry:
    plan: QueryPlan
    """The latest plan. A revision must validate it before use."""
    excess_visits: int = 0
    """The leaf visits that a new tree on exactly these attributes would have saved."""


class PlanCache:
    """The per-engine state of the index. `IndexManager` holds the per-revision state."""

    def __init__(self) -> None:
        self.entries: BoundedCache[Slots, PlanCacheEntry] = BoundedCache(MAX_CACHED_PLANS)
        """By the set of compared attributes."""
        self.attributes_by_mask: BoundedCache[bytes, ComparedAttributes] = BoundedCache(MAX_CACHED_MASKS)
        """Resolves a query's missing-value mask to its key in `entries`, under the configured weights."""
        self.lookup_cache = LookupCache()
        self.lock = Lock()
        self._axis_by_slot: dict[int, Axis] = {}

    def with_separate_axes(self) -> PlanCache:
        """Return a cache that shares everything but the axes: each revision has its own for fitted measures."""
        cache = copy(self)
        cache._axis_by_slot = dict(self._axis_by_slot)
        return cache

    def get_axes(self, slots: Slots, metric: Metric) -> list[Axis]:
        """Return the axis of each slot, replacing any whose comparer is not the one in `metric`."""
        axes = self._axis_by_slot
        for slot in slots:
            comparer = metric.comparer(slot)
            if slot not in axes or axes[slot].comparer is not comparer:
                axis_type = next((axis for form, axis in AXIS_TYPES.items() if isinstance(comparer, form)), Axis)
                axes[slot] = axis_type(metric.similarity.criteria[slot], comparer)
        return [axes[slot] for slot in slots]

    def store_plan(self, plan: QueryPlan) -> PlanCacheEntry:
        """Make `plan` the latest for its attributes, keeping their count of excess visits."""
        entry = self.entries.get(plan.slots) or self.entries.put(plan.slots, PlanCacheEntry(plan))
        entry.plan = plan
        return entry
