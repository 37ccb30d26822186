"""Decides when to shed history. Each threshold is a share of the live data, so the amortised cost is constant."""

from cbrkit.cases import CaseBase
from cbrkit.cases.pruning import find_used_codes
from cbrkit.store.case_blocks import CaseBlock
from cbrkit.store.records import SNAPSHOT_ACTION, Step

# A weight estimates the time to open a store, in units of one change.
STEP_WEIGHT = 0.5
BLOCK_ROW_WEIGHT = 0.125
MIN_SNAPSHOT_GARBAGE = 200
MIN_RELOAD_GARBAGE = 20_000
RELOAD_GARBAGE_PER_CASE = 8
MIN_UNUSED_VALUES = 16
CASES_PER_REMOVAL = 8  # the vocabularies are examined whenever this share of the cases has been removed


class GarbageCounter:
    """Estimates how much of what a projection has applied no longer affects the live cases."""

    def __init__(self) -> None:
        self.has_purged_rows = False
        self._live_weight = 0.0
        self._stored_garbage = 0.0
        """The weight that a new snapshot would save."""
        self._memory_garbage = 0.0
        """The weight that a new projection would save."""
        self._removal_count = 0

    def count_block(self, block: CaseBlock) -> None:
        self._live_weight += BLOCK_ROW_WEIGHT * len(block)

    def count_step(self, step: Step, replaced_count: int) -> None:
        """Count a step, of whose changes `replaced_count` supersede an earlier one."""
        note_count = sum(map(len, step.notes.values())) if step.notes else 0
        if step.action == SNAPSHOT_ACTION:
            self._live_weight += len(step.changes) + note_count
            return
        garbage = 2 * replaced_count + note_count
        self._live_weight += len(step.changes) - 2 * replaced_count
        self._stored_garbage += garbage + STEP_WEIGHT
        self._memory_garbage += garbage

    def count_snapshot(self, snapshot: Step | None) -> None:
        """Restart after a snapshot was written, or after the attempt failed."""
        self._stored_garbage = 0
        if snapshot:
            self._live_weight = BLOCK_ROW_WEIGHT * sum(map(len, snapshot.blocks))
            self.count_step(snapshot, 0)

    def count_reload(self) -> None:
        """Restart after a reload, which has kept the garbage that the stored snapshot does not cover."""
        self._memory_garbage = 0

    def should_snapshot(self) -> bool:
        return self._stored_garbage > MIN_SNAPSHOT_GARBAGE + max(self._live_weight, 0) / 2

    def should_reload(self, cases: CaseBase) -> bool:
        return self._memory_garbage > MIN_RELOAD_GARBAGE + RELOAD_GARBAGE_PER_CASE * (len(cases) + self._live_weight)

    def should_prune(self, cases: CaseBase, removal_count: int) -> bool:
        """Count removed rows, and return whether a third of some vocabulary is unused."""
        self._removal_count += removal_count
        if self._removal_count < max(MIN_UNUSED_VALUES, len(cases) // CASES_PER_REMOVAL):
            return False
        self._removal_count = 0
        masks = (find_used_codes(cases, attribute) for attribute in cases.schema.coded_attributes)
        return any(len(is_used) - is_used.sum() >= max(MIN_UNUSED_VALUES, len(is_used) / 3) for is_used in masks)
