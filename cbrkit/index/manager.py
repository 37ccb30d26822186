"""The trees of one revision of the cases, and the decision to build a new one."""

import numpy as np

from cbrkit.cases import Filter
from cbrkit.core.cache import BoundedCache
from cbrkit.core.logs import log_duration
from cbrkit.index.filter_layout import FilterLayout
from cbrkit.index.filter_tree import FilterTree
from cbrkit.index.plan_cache import MAX_CACHED_PLANS, PlanCache, Slots
from cbrkit.index.query_plan import QueryPlan, get_kernel_power
from cbrkit.index.simd import LANES
from cbrkit.index.tree import BoundingBoxTree, RebuildRequiredError
from cbrkit.index.tree_view import TreeView
from cbrkit.similarity import Metric

MAX_TREES = 6  # the widest tree is retained in addition
MAX_FILTERED_VIEWS = 8

# The cost of building a tree, in leaf visits.
BUILD_COST_PER_ROW = 8
BUILD_COST_PER_TREE = 40_000

type BoundPlan = tuple[QueryPlan, TreeView]
"""A plan that is valid for a revision, with that revision's view of the plan's tree."""


class IndexManager:
    """The per-revision state of the index. It passes its `PlanCache` and its trees on to the next revision.

    A tree serves every subset of its attributes. A tree on exactly the compared attributes is built once the excess
    work on a wider tree, or on a long append buffer, exceeds the cost of the build.
    """

    def __init__(
        self, metric: Metric, previous: IndexManager | None = None, layout: FilterLayout | None = None
    ) -> None:
        self._layout: FilterLayout | None = (previous and previous._layout) or layout
        """If set, the trees are `FilterTree`s."""
        self.metric = metric
        self.cases = metric.cases
        self.plan_cache: PlanCache = previous.plan_cache if previous else PlanCache()
        if metric.similarity.fitted:
            self.plan_cache = self.plan_cache.with_separate_axes()
        self._views: dict[Slots, TreeView] = {}
        """The latest view of each tree, by the attributes that it indexes. It may be of an earlier revision."""
        if previous and self.cases.is_successor_of(previous.cases):
            self._views = previous._views.copy()
        self._bound_plans: BoundedCache[Slots, BoundPlan] = BoundedCache(MAX_CACHED_PLANS)
        self._filtered_views: BoundedCache[tuple[BoundingBoxTree, Filter], TreeView] | None = None

    def get_plan(self, slots: Slots, where: Filter | None) -> BoundPlan:
        """Return the plan that compares `slots`, and the view of the cases that pass `where`."""
        bound_plan = self._bound_plans.get(slots) or self._bind_plan(slots)
        if where is None:
            return bound_plan
        plan, view = bound_plan
        if self._filtered_views is None:
            self._filtered_views = BoundedCache(MAX_FILTERED_VIEWS)
        return plan, self._filtered_views.get_or_compute(
            (view.tree, where), lambda: view.apply_filter(where.select_live_rows(self.cases), self.cases)
        )

    def has_filtered_view(self, where: Filter) -> bool:
        return any(cached_filter == where for _, cached_filter in list(self._filtered_views or ()))

    def record_search_cost(self, plan: QueryPlan, view: TreeView, query_count: int, visit_count: float) -> bool:
        """Add up the excess work of some queries, and return whether they now have a better tree."""
        if plan.is_partial:
            excess_visits = max(int(visit_count), 0)
        else:
            excess_visits = query_count * ((view.point_count - view.tree.buffer_start) // LANES)
        if not excess_visits:
            return False
        slots = plan.slots
        entry = self.plan_cache.entries.get(slots) or self.plan_cache.store_plan(plan)
        entry.excess_visits += excess_visits
        if entry.excess_visits <= BUILD_COST_PER_TREE:
            return False
        if entry.excess_visits <= BUILD_COST_PER_TREE + BUILD_COST_PER_ROW * len(self.cases):
            return False
        with self.plan_cache.lock:
            current_plan, _ = self._bound_plans.get(slots, (plan, view))
            if current_plan.tree is view.tree:  # else another thread has built it
                self._create_plan(slots, self._build_tree(slots))
        return True

    def _bind_plan(self, slots: Slots) -> BoundPlan:
        """Bind the cached plan to this revision if it is still valid, as it usually is. Else create a plan."""
        cache = self.plan_cache
        with cache.lock:
            if entry := cache.entries.get(slots):
                plan = entry.plan
                view = self._views.get(plan.tree.slots)
                has_same_axes = not self.metric.similarity.fitted or plan.axes == cache.get_axes(slots, self.metric)
                if view and view.tree is plan.tree and has_same_axes:
                    view = self._advance_view(view)
                    if view and plan.is_valid_for(self.cases):
                        return self._bound_plans.put(slots, (plan, view))
            return self._create_plan(slots, self._select_tree(slots))

    def _create_plan(self, slots: Slots, view: TreeView) -> BoundPlan:
        cache = self.plan_cache
        power = self.metric.similarity.aggregate.power
        plan = QueryPlan(cache.get_axes(slots, self.metric), view.tree, self.cases, power, cache.lookup_cache)
        cache.store_plan(plan)
        return self._bound_plans.put(slots, (plan, view))

    def _advance_view(self, view: TreeView) -> TreeView | None:
        """Return this revision's view of the tree, or drop the tree and return None if it needs a rebuild."""
        try:
            view = self._views[view.tree.slots] = view.advance_to(self.cases)
        except RebuildRequiredError:
            del self._views[view.tree.slots]
            return None
        return view

    def _select_tree(self, slots: Slots) -> TreeView:
        """Return the view of the narrowest tree that indexes `slots`, building one if there is none."""
        axes = self.plan_cache.get_axes(slots, self.metric)
        for indexed_slots in sorted(self._views, key=len):
            view = self._views[indexed_slots]
            tree_axes = view.tree.axes
            is_compatible = all(
                axis.slot in tree_axes and axis.is_compatible_with(tree_axes[axis.slot]) for axis in axes
            )
            if is_compatible and (current_view := self._advance_view(view)):
                return current_view
        # A second tree indexes every weighted attribute, so that no later query waits for a build.
        weighted_slots = np.flatnonzero(self.metric.similarity.full_weights).tolist() if self._views else []
        return self._build_tree(tuple(sorted({*slots, *weighted_slots})))

    def _build_tree(self, slots: Slots) -> TreeView:
        cache = self.plan_cache
        weights = self.metric.similarity.full_weights
        factors = [weights[slot] or weights.max() or 1.0 for slot in slots]
        if get_kernel_power(self.metric.similarity.aggregate.power) == 2:
            factors = [factor**0.5 for factor in factors]
        arguments = cache.get_axes(slots, self.metric), factors, self.cases, cache.lookup_cache
        with log_duration("index", "Indexed %d cases on %d attributes", len(self.cases), len(slots)):
            tree = FilterTree(*arguments, self._layout) if self._layout else BoundingBoxTree(*arguments)
        view = TreeView.from_tree(tree)
        recent_keys = list(self._views)[1 - MAX_TREES :]
        widest_keys = sorted(self._views, key=len)[-1:]
        self._views = {key: self._views[key] for key in recent_keys + widest_keys} | {slots: view}
        if entry := cache.entries.get(slots):
            entry.excess_visits = 0
        return view
