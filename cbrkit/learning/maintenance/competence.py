"""The competence model, which records which cases solve or mislead which, and the methods BBNR and DROP3."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cbrkit.core import Bools, Floats, Ints, reach
from cbrkit.core.progress import track_progress
from cbrkit.cycle import Cycle
from cbrkit.learning.maintenance import neighbour_kernels
from cbrkit.learning.maintenance.editing import Removal, enn
from cbrkit.learning.maintenance.editing_context import EditingContext
from cbrkit.learning.maintenance.neighbour_kernels import NO_CASE, NeighbourGraph, VoteRule
from cbrkit.retrieve import Request
from cbrkit.reuse.voting.kernels import DISTANCE, TRIANGULAR
from cbrkit.reuse.voting.weighting import WEIGHTING_CODES

if TYPE_CHECKING:
    import networkx

type CompetenceGraph = networkx.DiGraph  # an alias is lazy, so inspecting a signature imports nothing

EXTRA_CANDIDATE_COUNT = 28  # retrieved in addition to the k neighbours
MAX_FINAL_STAGE_SIZE = 1000  # DROP3 halves its remaining cases until a stage has at most this many


class EdgeMasks(NamedTuple):
    """Masks of shape (cases, k): the neighbours that contribute to a correct vote, and to an incorrect one."""

    solves: Bools
    misleads: Bools


class CompetenceModel:
    """Tracks each case's k nearest retained cases, and whether their vote is correct, while cases are removed.

    Only the votes of `tracked_cases` are computed.
    """

    def __init__(
        self,
        context: EditingContext,
        is_retained: Bools,
        tracked_cases: Ints,
        extra_candidate_count: int = EXTRA_CANDIDATE_COUNT,
    ) -> None:
        self.context = context
        case_count = len(context)
        reuser = context.cycle.phases.reuser
        weighting = WEIGHTING_CODES.get(getattr(reuser, "weights", ""), DISTANCE)  # for any other reuser
        self._voter_count = min(context.request.k, case_count)
        k = self._voter_count + (weighting == TRIANGULAR)  # the (k + 1)-th case sets the bandwidth
        self._vote_rule = VoteRule(context.labels, weighting, float(getattr(reuser, "power", 1)))
        self._search = context.create_search(is_retained)
        self._is_searchable = is_retained.copy()
        candidate_shape = (case_count, k + 1 + extra_candidate_count)  # a case is also its own candidate
        self.graph = NeighbourGraph(
            neighbours=np.full((case_count, k), NO_CASE, np.int32),
            distances=np.full((case_count, k), np.inf),
            candidates=np.full(candidate_shape, NO_CASE, np.int32),
            candidate_distances=np.full(candidate_shape, np.inf),
            cursors=np.zeros(case_count, np.int64),
            is_live=is_retained.copy(),
            first_edges=np.full(case_count, -1),
            next_edges=np.empty(case_count * k, int),
        )
        self._retrieve_candidates(tracked_cases)
        self.is_correct = np.empty(case_count, np.int8)
        neighbour_kernels.initialize_graph(self.graph, self._vote_rule, self.is_correct)

    def classify_edges(self) -> EdgeMasks:
        labels = self.context.labels
        is_correct = self.is_correct[:, None] > 0
        is_same_label = labels[self.graph.neighbours] == labels[:, None]
        is_edge = self.graph.neighbours >= 0
        is_edge[:, self._voter_count :] = False
        return EdgeMasks(is_edge & is_same_label & is_correct, is_edge & ~is_same_label & ~is_correct)

    def count_incoming_edges(self, edge_mask: Bools) -> Ints:
        """Return for each case how many of the selected edges have it as the neighbour."""
        return np.bincount(self.graph.neighbours[edge_mask], minlength=len(self.context))

    def remove_redundant_cases(self, order: Ints, protected_edges: Bools | None = None) -> Ints:
        """Try to remove the cases in `order`, and return those that were removed."""
        edge_flags = np.empty(0, np.int8) if protected_edges is None else protected_edges.ravel().astype(np.int8)
        is_depleted = np.empty(len(self.context), bool)
        pending = order
        with track_progress("Evaluating removals", len(order)) as advance:
            while len(pending):
                processed_count = neighbour_kernels.remove_redundant_cases(
                    self.graph, self._vote_rule, self.is_correct, pending, edge_flags
                )
                advance(processed_count)
                pending = pending[processed_count:]
                if len(pending):
                    neighbour_kernels.mark_depleted_cases(self.graph, EXTRA_CANDIDATE_COUNT // 3, is_depleted)
                    self._update_search()
                    self._retrieve_candidates(np.flatnonzero(is_depleted))
        return order[~self.graph.is_live[order]]

    def _update_search(self) -> None:
        """Delete the removed cases from the search, keeping the attribute ranges of all cases."""
        cases = self._search.cases
        removed_cases = np.flatnonzero(self._is_searchable & ~self.graph.is_live)
        removed_rows = cases.get_sequence_numbers().searchsorted(self.context.sequence_numbers[removed_cases]).tolist()
        remaining_cases = cases.apply_changes(removed_rows, cases.table.cells[:0], [])
        remaining_cases.spans = self.context.cases.spans
        self._search = self._search.with_cases(remaining_cases)
        self._is_searchable = self.graph.is_live.copy()

    def _retrieve_candidates(self, cases: Ints) -> None:
        graph = self.graph
        candidates, distances = self.context.find_neighbours(self._search, cases, graph.candidates.shape[1])
        graph.candidates[cases] = candidates
        graph.candidate_distances[cases] = distances
        graph.cursors[cases] = 0


def bbnr(context: EditingContext) -> Removal:
    """Apply Delany and Cunningham's noise reduction: remove each misleading case, unless a case it solves needs it."""
    model = CompetenceModel(context, np.ones(len(context), bool), context.all_indices)
    edges = model.classify_edges()
    liability = model.count_incoming_edges(edges.misleads)
    order = context.arrival_order
    order = order[np.argsort(-liability[order], kind="stable")][: np.count_nonzero(liability)]
    removed = model.remove_redundant_cases(order, edges.solves)
    return Removal(context).add(
        removed, lambda index: f"it misleads the vote on {liability[removed[index]]:,}, and none needs it"
    )


def drop3(context: EditingContext) -> Removal:
    """Apply Wilson and Martinez's DROP3: after ENN, remove each redundant case, from the class centres outwards."""
    removal = enn(context)
    is_retained = ~removal.is_removed
    enemy_distances = np.where(is_retained, context.compute_nearest_enemy_distances(is_retained), 0)
    # On equal distances the last case is tried first, because ties between neighbours favour the earlier case.
    order = np.argsort(enemy_distances.round(12), kind="stable")[::-1]
    order = order[is_retained[order]]
    while len(order):
        stage_size = len(order) // 2 if len(order) > MAX_FINAL_STAGE_SIZE else len(order)
        stage, order = np.split(order, [stage_size])
        is_retained = ~removal.is_removed
        affected_cases = _find_affected_cases(context, is_retained, stage, enemy_distances)
        removed = CompetenceModel(context, is_retained, affected_cases).remove_redundant_cases(stage)
        removal.add(removed, lambda _: "the cases that it votes on are solved as well without it")
    return removal


def _find_affected_cases(context: EditingContext, is_retained: Bools, stage: Ints, enemy_distances: Floats) -> Ints:
    """Return the cases whose vote a removal in `stage` can change.

    Any other case has k neighbours outside `stage` that are nearer than its nearest enemy. Without this filter, each
    case in a region that is being emptied would retrieve new candidates repeatedly.
    """
    is_permanent = is_retained.copy()
    is_permanent[stage] = False
    _, distances = context.find_neighbours(
        context.create_search(is_permanent), context.all_indices, context.request.k + 1
    )
    return np.flatnonzero(reach(distances[:, -1]) >= np.minimum(enemy_distances, 1))


def build_competence_graph(cycle: Cycle, request: Request) -> CompetenceGraph:
    """Build the graph of which case solves or misleads which. This implements `Engine.competence`.

    Args:
        cycle: The cases and the plugins that solve them.
        request: The retrieval options, such as k.

    Returns:
        A `networkx.DiGraph` of case ids. An edge has a `kind`, "solves" or "misleads", and a `similarity`. A node has
        the edge counts `coverage`, `reachability` and `liability`, and whether it is `solved`.

    Raises:
        DataError: If the solution has no categorical attribute, or no case has a solution.
    """
    import networkx

    context = EditingContext(cycle, request)
    model = CompetenceModel(context, np.ones(len(context), bool), context.all_indices, extra_candidate_count=1)
    ids = context.cases.ids_of(context.rows)
    edges = model.classify_edges()
    node_columns = {
        "coverage": model.count_incoming_edges(edges.solves).tolist(),
        "reachability": edges.solves.sum(axis=1).tolist(),
        "liability": model.count_incoming_edges(edges.misleads).tolist(),
        "solved": (model.is_correct > 0).tolist(),
    }
    graph = networkx.DiGraph()
    graph.add_nodes_from(
        (ids[case], {name: values[case] for name, values in node_columns.items()})
        for case in context.arrival_order.tolist()
    )
    for kind, edge_mask in (("solves", edges.solves), ("misleads", edges.misleads)):
        sources = ids[model.graph.neighbours[edge_mask]]
        targets = ids[np.nonzero(edge_mask)[0]]
        similarities = (1 - model.graph.distances[edge_mask]).tolist()
        graph.add_weighted_edges_from(zip(sources, targets, similarities, strict=True), weight="similarity", kind=kind)
    return graph
