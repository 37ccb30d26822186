"""The cases of a tree that are eligible in one revision, or under one filter."""

from dataclasses import dataclass

import numpy as np

from cbrkit.cases import CaseBase
from cbrkit.cases.storage import NOT_DELETED
from cbrkit.core import Bools, Floats, Ints
from cbrkit.index.duplicates import DuplicateArrays, DuplicateGroups
from cbrkit.index.simd import LANES
from cbrkit.index.tree import BoundingBoxTree


@dataclass(eq=False, slots=True)
class TreeView:
    tree: BoundingBoxTree
    case_counts: Ints
    """Each point's number of eligible cases. Beyond `point_count` it is 1, for the points of later revisions."""
    solved_counts: Ints
    """The number of those that have a solution. It is the same array while all do."""
    point_deletion_count: int
    """Unless this is 0, a point whose `tree.point_deleted_at` is lower has no cases, regardless of its counts."""
    child_masks: Ints
    deleted_at: Ints
    """A row is eligible if its entry is at least `deletion_count`."""
    deletion_count: int
    point_count: int
    sums: dict[int, Floats]
    """The cache of `DuplicateGroups.sums`. Views share it for as long as they share the counts."""
    _all_groups: DuplicateGroups | None = None
    _solved_groups: DuplicateGroups | None = None

    @classmethod
    def from_tree(cls, tree: BoundingBoxTree) -> TreeView:
        """Return the view of the revision that `tree` was built on."""
        return cls(
            tree,
            case_counts=tree.initial_case_counts,
            solved_counts=tree.initial_solved_counts,
            point_deletion_count=0,
            child_masks=tree.child_masks,
            deleted_at=tree.storage.deleted_at,
            deletion_count=tree.initial_deletion_count,
            point_count=tree.buffer_start,
            sums={},
        )

    def get_duplicate_groups(self, is_solved_only: bool) -> DuplicateGroups:
        """Return the eligible cases of each point, or only those that have a solution."""
        groups = self._solved_groups if is_solved_only else self._all_groups
        if groups is not None:
            return groups
        tree = self.tree
        counts = self.solved_counts if is_solved_only else self.case_counts
        arrays = DuplicateArrays(
            counts, tree.first_rows, tree.next_rows, self.deleted_at, self.deletion_count, tree.storage.sequence_numbers
        )
        groups = DuplicateGroups(arrays, self.sums)
        if is_solved_only:
            self._solved_groups = groups
        else:
            self._all_groups = groups
        return groups

    def advance_to(self, cases: CaseBase) -> TreeView:
        """Return the view of a later revision. It shares the counts unless a point lost some but not all its cases."""
        tree = self.tree
        row_count = len(cases.table.cells)
        if row_count > tree.row_count:
            tree.append_rows(cases, row_count)
        point_count = row_count + tree.point_offset
        case_counts = self.case_counts
        solved_counts = self.solved_counts
        sums = self.sums
        has_new_unsolved = tree.last_unsolved_row + tree.point_offset >= self.point_count
        if point_count > len(case_counts) or has_new_unsolved:
            case_counts, solved_counts = self._extend_counts(cases, point_count, has_new_unsolved)
            sums = {}

        deletion_count = cases.deletion_count
        has_deletions = deletion_count > tree.initial_deletion_count
        if has_deletions and len(tree.point_deleted_at) < len(case_counts):
            padding = 0, len(case_counts) - len(tree.point_deleted_at)
            tree.point_deleted_at = np.pad(tree.point_deleted_at, padding, constant_values=NOT_DELETED)
        storage = cases.storage
        deleted_rows = storage.deleted_rows[self.deletion_count : deletion_count]
        for deletion_index, row in enumerate(deleted_rows, self.deletion_count):
            point = tree.find_point(row)
            remaining_count = case_counts.item(point) - 1
            if remaining_count == 0:
                tree.point_deleted_at[point] = deletion_index
                continue
            if case_counts is self.case_counts:  # copy on write
                case_counts = case_counts.copy()
                solved_counts = case_counts if solved_counts is self.case_counts else solved_counts.copy()
                sums = {}
            case_counts[point] = remaining_count
            solved_counts[point] = min(solved_counts.item(point), remaining_count)
        point_deletion_count = deletion_count if has_deletions else 0
        return TreeView(
            tree,
            case_counts,
            solved_counts,
            point_deletion_count,
            self.child_masks,
            storage.deleted_at,
            deletion_count,
            point_count,
            sums,
        )

    def apply_filter(self, row_mask: Bools, cases: CaseBase) -> TreeView:
        """Return the view of the live rows in `row_mask`."""
        is_eligible = row_mask & cases.live
        points = self.tree.find_points(np.flatnonzero(is_eligible))
        case_counts = np.bincount(points, minlength=len(self.case_counts)).astype(np.int32)
        is_all_solved = self.solved_counts is self.case_counts
        return TreeView(
            self.tree,
            case_counts=case_counts,
            solved_counts=case_counts if is_all_solved else np.minimum(case_counts, self.solved_counts),
            point_deletion_count=0,
            child_masks=self.tree.compute_child_masks(case_counts),
            deleted_at=is_eligible.astype(np.int32),
            deletion_count=1,
            point_count=self.point_count,
            sums={},
        )

    def _extend_counts(self, cases: CaseBase, point_count: int, has_new_unsolved: bool) -> tuple[Ints, Ints]:
        """Return copies of both counts with capacity for twice the append buffer."""
        old_count = self.point_count
        capacity = (2 * point_count - self.tree.buffer_start) // LANES * LANES + 16 * LANES
        case_counts, solved_counts = np.ones((2, capacity), np.int32)
        case_counts[:old_count] = self.case_counts[:old_count]
        if not has_new_unsolved and self.solved_counts is self.case_counts:
            return case_counts, case_counts
        solved_counts[:old_count] = self.solved_counts[:old_count]
        solved_counts[old_count:point_count] = cases.solved(slice(old_count - self.tree.point_offset, None))
        return case_counts, solved_counts
