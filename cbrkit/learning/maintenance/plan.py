"""The cases that an editing method would forget, for review before the change is committed."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from cbrkit.cases import CaseBase
from cbrkit.core import DataError, QueryError, quote, unknown
from cbrkit.cycle import Cycle
from cbrkit.learning.maintenance.competence import bbnr, drop3
from cbrkit.learning.maintenance.editing import Removal, cnn, enn, icf, renn
from cbrkit.learning.maintenance.editing_context import EditingContext
from cbrkit.retrieve import Request
from cbrkit.store import CaseRepository
from cbrkit.store.history import find_undoing_revision
from cbrkit.store.transaction import Transaction

METHODS: Mapping[str, Callable[[EditingContext], Removal]] = {
    "enn": enn,
    "renn": renn,
    "cnn": cnn,
    "bbnr": bbnr,
    "icf": icf,
    "drop3": drop3,
}


def create_plan(name: str, cycle: Cycle, request: Request, repository: CaseRepository) -> MaintenancePlan:
    """Run the editing method `name` on the cycle's cases, without changing them."""
    if not isinstance(name, str) or name.lower() not in METHODS:
        raise QueryError(unknown("method", name, METHODS))
    context = EditingContext(cycle, request)
    return MaintenancePlan(name.lower(), context, METHODS[name.lower()](context), repository)


class MaintenancePlan:
    """The result of `Engine.maintain`. Nothing changes until `apply`. Reasons and scores are computed on demand.

    Example:
        >>> plan = engine.maintain("cnn", k=1)
        >>> plan.size_before, plan.size_after
        (6, 3)
    """

    def __init__(self, name: str, context: EditingContext, removal: Removal, repository: CaseRepository) -> None:
        self._context = context
        self._removal = removal
        self._repository = repository
        self._removed_indices = context.arrival_order[removal.is_removed[context.arrival_order]]
        self._applied_revision: int | None = None
        self.name = name
        """The name of the editing method."""
        self.forget: list[str] = context.cases.ids_of(context.rows[self._removed_indices]).tolist()
        """The ids of the cases to forget. To keep a case, remove its id before `apply`."""
        self.size_before = len(context.cases)
        self.size_after = self.size_before - len(self.forget)

    @cached_property
    def reasons(self) -> dict[str, str]:
        """The reason for removing each case, by id."""
        reasons_by_index = {
            index: describe_reason(position)
            for indices, describe_reason in self._removal.rounds
            for position, index in enumerate(indices.tolist())
        }
        ids = self._context.cases.ids_of(self._context.rows[self._removed_indices])
        return {case_id: reasons_by_index[index] for case_id, index in zip(ids, self._removed_indices, strict=True)}

    @cached_property
    def score_before(self) -> float:
        """The leave-one-out accuracy without the plan."""
        return self._context.compute_accuracy(np.zeros(len(self._context), bool))

    @cached_property
    def score_after(self) -> float:
        """The accuracy on the same cases when only the retained ones vote. It is optimistic: they chose the plan."""
        return self._context.compute_accuracy(self._removal.is_removed)

    @cached_property
    def warnings(self) -> list[str]:
        """A warning for each class that would lose all its cases."""
        context = self._context
        labels, first_indices = np.unique(context.labels, return_index=True)
        is_lost = ~np.isin(labels, context.labels[~self._removal.is_removed])
        return [
            f"this removes the last case of the class {context.format_label(context.y_true[index])}"
            for index in first_indices[is_lost]
        ]

    def apply(self, *, actor: str | None = None, reason: str | None = None) -> int | None:
        """Forget the cases in one commit, which `Engine.undo` reverts. Unless it was undone, a repeat does nothing.

        Args:
            actor: Who makes the change, for the history.
            reason: Why, for the history.

        Returns:
            The revision of the commit, or None if there is nothing to forget.

        Raises:
            DataError: A case was corrected or forgotten, or the store was replaced, since the plan was made.

        Example:
            >>> engine.maintain("cnn", k=1).apply()
            1
        """

        def forget_cases(transaction: Transaction) -> int | None:
            revision = self._applied_revision
            is_applied = revision is not None and not find_undoing_revision(self._repository, revision)
            if is_applied or not self.forget:
                return revision
            _check_cases_unchanged(self._context.cases, transaction.cases)
            transaction.forget_cases(self.forget)
            transaction.reason = f"{self.name} forgot {len(self.forget):,} of {self.size_before:,} cases"
            return transaction.revision

        self._applied_revision, _ = self._repository.commit("maintain", forget_cases, actor, reason)
        return self._applied_revision

    def to_json(self) -> dict[str, Any]:
        """Return the attributes as JSON values."""
        names = "name", "forget", "reasons", "size_before", "size_after", "score_before", "score_after", "warnings"
        return {name: getattr(self, name) for name in names}

    def __str__(self) -> str:
        sizes = f"{self.size_before:,} -> {self.size_after:,} cases"
        scores = f"accuracy {self.score_before:.1%} -> {self.score_after:.1%}"
        return "\n".join([f"{self.name}: {sizes}, {scores}", *(f"warning: {warning}" for warning in self.warnings)])

    def __repr__(self) -> str:
        return f"MaintenancePlan({self.name!r}, {self.size_before} -> {self.size_after} cases)"


def _check_cases_unchanged(old_cases: CaseBase, new_cases: CaseBase) -> None:
    """Raise DataError if a case changed, since a removal may depend on it. Added cases are harmless."""
    if not new_cases.has_deletions_since(old_cases):
        return
    if old_cases.ids.lineage is not new_cases.ids.lineage:
        raise DataError("the store was replaced since this plan was made; make a new one")
    old_numbers = old_cases.get_sequence_numbers(old_cases.rows)
    new_numbers = new_cases.get_sequence_numbers(new_cases.rows)
    is_live = np.isin(old_numbers, new_numbers)
    old_cells = old_cases.table.cells[old_cases.rows[is_live]]
    new_cells = new_cases.table.cells[new_cases.rows[new_numbers.searchsorted(old_numbers[is_live])]]
    if old_cases.table.vocabularies is not new_cases.table.vocabularies:
        for attribute in old_cases.schema.coded_attributes:
            old_column, vocabulary = old_cells[:, attribute.slot], new_cases.table.vocabularies[attribute.slot]
            codes = map(vocabulary.find_code, old_cases.table.vocabularies[attribute.slot].values)
            new_codes = np.array([-1 if code is None else code for code in codes])
            old_column[old_column >= 0] = new_codes[old_column[old_column >= 0].astype(np.int64)]
    is_unchanged = is_live.copy()
    is_unchanged[is_live] = ((old_cells == new_cells) | (np.isnan(old_cells) & np.isnan(new_cells))).all(axis=1)
    if not is_unchanged.all():
        case_id = old_cases.get_id(old_cases.rows[~is_unchanged][0])
        raise DataError(f"case {quote(case_id)} was corrected or forgotten since this plan was made; make a new one")
