"""One shard's candidates for some queries, and their reduction to those that can still be among the k nearest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cbrkit.cases import Table
from cbrkit.cases.blanks import encode_blanks
from cbrkit.cluster.serialization import SerializedCases, take_cases
from cbrkit.core import Bools, Floats, Ints, reach
from cbrkit.retrieve import Candidates, Form, Request, Search

MAX_LISTED_TIES = 512  # so many tied cases are sent one by one, which saves a second request


class Entries(NamedTuple):
    """An entry stands for cases that are equally near and have the same categorical solution."""

    query_indices: Ints
    rows: Ints
    """The first case of each entry."""
    distances: Floats
    case_counts: Ints
    solution_sums: Floats
    """One column per numeric solution attribute."""

    def take_entries(self, selection: Ints | Bools) -> Entries:
        return Entries(*(column[selection] for column in self))


def concatenate_entries(parts: Sequence[Entries]) -> Entries:
    return Entries(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class ShardCandidates:
    """The result of `Shard.search`. A back end passes it on without reading it."""

    entries: Entries
    cases: SerializedCases
    """The cases that `entries.rows` refers to."""


def merge_top_k(k: int, *groups: Sequence[ShardCandidates]) -> list[ShardCandidates]:
    """Drop the candidates that are farther than their query's k-th case over all groups.

    Args:
        k: `ShardRequest.required_count`.
        *groups: Results of `Shard.search`, or of this function, for the same request.

    Returns:
        The remaining candidates of each shard.

    Example:
        >>> merge_top_k(5, [], [])
        []
    """
    parts = [part for group in groups for part in group]
    if len(parts) < 2:
        return parts
    entries = concatenate_entries([part.entries for part in parts])
    entries = entries.take_entries(np.lexsort([entries.distances, entries.query_indices]))
    starts = np.searchsorted(entries.query_indices, np.arange(entries.query_indices.max(initial=-1) + 2))
    cumulative_counts = np.append(0, np.cumsum(entries.case_counts))
    kth_entries = np.minimum(np.searchsorted(cumulative_counts, cumulative_counts[starts[:-1]] + k), starts[1:]) - 1
    max_distances = reach(entries.distances[kth_entries])
    return [
        _select_entries(part, part.entries.distances <= max_distances[part.entries.query_indices]) for part in parts
    ]


def _select_entries(candidates: ShardCandidates, mask: Bools) -> ShardCandidates:
    entries = candidates.entries.take_entries(mask)
    used_rows, rows = np.unique(entries.rows, return_inverse=True)
    return ShardCandidates(entries._replace(rows=rows), take_cases(candidates.cases, used_rows))


def search_entries(search: Search, queries: Table, request: Request, form: Form, left_out: Ints) -> Entries:
    """Return enough of one shard's cases to resolve `form` over all shards. `left_out` has a row or -1 per query."""
    parts = []
    for has_left_out in (False, True):
        query_indices = np.flatnonzero((left_out >= 0) == has_left_out)
        left_out_rows = left_out[query_indices] if has_left_out else None
        for candidates in search.nearest(queries.take(query_indices), request, left_out_rows):
            entries = _list_entries(candidates, form)
            parts.append(entries._replace(query_indices=query_indices[candidates.positions[entries.query_indices]]))
    return concatenate_entries(parts)


def _list_entries(candidates: Candidates, form: Form) -> Entries:
    """Which distances count as equal depends on the other shards too, so no tie is resolved here."""
    cases, groups, points = candidates.cases, candidates.duplicate_groups, candidates.points
    k = candidates.request.k + candidates.request.look_ahead
    query_indices = np.repeat(np.arange(len(candidates)), np.diff(candidates.starts))
    case_counts, left_out = groups.arrays[0][points], candidates.left_out
    if len(left_out):
        left_out = left_out[query_indices]
        case_counts = case_counts - (left_out[:, 1] == points)
    # The k-th case is within tolerance of the distance at which its tie starts.
    max_distances = reach(reach(candidates.distance_at(k)))
    selected = np.flatnonzero((candidates.distances <= max_distances[query_indices]) & (case_counts > 0))
    max_entry_count = MAX_LISTED_TIES + 2 * k * len(candidates)
    if form == Form.POOLED and case_counts[selected].sum() <= max_entry_count:
        form = Form.VOTERS

    # Each point becomes a query of its own, so that it is expanded whatever its rank.
    request = candidates.request._replace(k=k if form == Form.NEAREST else 1)
    separate_points = np.arange(len(selected) + 1), points[selected], candidates.distances[selected]
    left_out = left_out[selected] if len(left_out) else left_out
    neighbours = Candidates(cases, request, selected, separate_points, groups, left_out).settled(form)
    sources = selected[neighbours.owners]
    case_counts = case_counts[sources] if form == Form.POOLED else np.ones(len(sources), np.int32)
    means = [neighbours.cells(attribute) for attribute in cases.schema.solution if attribute.numeric]
    solution_sums = (np.reshape(means, (len(means), len(case_counts))) * case_counts).T
    entries = Entries(query_indices[sources], neighbours.rows, neighbours.distances, case_counts, solution_sums)
    if form == Form.VOTERS or len(sources) <= max_entry_count:
        return entries
    labels = [
        np.isnan(neighbours.cells(attribute)) * 1.0 if attribute.numeric else encode_blanks(neighbours.cells(attribute))
        for attribute in cases.schema.solution
    ]
    return _reduce_ties(
        entries, labels if form == Form.POOLED else [], cases.get_sequence_numbers(entries.rows), form, k
    )


def _reduce_ties(entries: Entries, labels: list[Floats], sequence_numbers: Ints, form: Form, k: int) -> Entries:
    """Among entries with equal query, distance and labels, keep the first k (NEAREST) or their sum (POOLED)."""
    keys = [*labels, entries.distances, entries.query_indices]
    order = np.lexsort([sequence_numbers, *keys])
    starts = np.flatnonzero(np.any([np.diff(key[order], prepend=np.nan) != 0 for key in keys], axis=0))
    if form == Form.NEAREST:
        ranks = np.arange(len(order)) - np.repeat(starts, np.diff(starts, append=len(order)))
        return entries.take_entries(order[ranks < k])
    return entries.take_entries(order[starts])._replace(
        case_counts=np.add.reduceat(entries.case_counts[order], starts),
        solution_sums=np.add.reduceat(entries.solution_sums[order], starts),
    )
