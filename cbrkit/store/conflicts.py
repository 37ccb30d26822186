"""Optimistic concurrency control: a write may require that its cases are unchanged since a revision."""

from collections.abc import Sequence

from cbrkit.core import ConflictError, DataError, quote
from cbrkit.core.validation import validate_integer
from cbrkit.store.history import iter_steps_with_id
from cbrkit.store.repository import CaseRepository
from cbrkit.store.transaction import Transaction


def check_cases_unchanged(
    repository: CaseRepository, transaction: Transaction, ids: Sequence[str], expected_revision: int | None
) -> None:
    """Raise ConflictError if a case with one of `ids` was added, changed or forgotten after `expected_revision`."""
    if expected_revision is None:
        return
    latest_revision = transaction.revision - 1
    expected_revision = validate_integer(
        "expected_revision", expected_revision, 0, latest_revision, error_type=DataError
    )
    for id in ids:
        case_keys = transaction.cases.ids.get_sequence_numbers(id)
        revision = max(map(repository.projection.get_change_revision, case_keys), default=0)
        if not case_keys:  # a snapshot omits the forgotten cases
            steps = iter_steps_with_id(repository.create_step_reader(), id, latest_revision, set())
            revision = next((step.revision for step in steps), 0)
        if revision > expected_revision:
            raise ConflictError(
                f"case {quote(id)} was changed in revision {revision}, after expected_revision {expected_revision}; "
                "read it again and retry"
            )
