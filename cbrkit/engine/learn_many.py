"""Learns a table of cases in one commit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

import numpy as np

from cbrkit.cases import Case
from cbrkit.cases.blanks import get_solved_mask
from cbrkit.core import DataError, Error, unknown
from cbrkit.core.progress import ProgressCallback, track_progress
from cbrkit.cycle.rejections import REJECTED_TOPIC
from cbrkit.engine.answer import generate_id
from cbrkit.engine.candidate_case import EMPTY_PROBLEM_MESSAGE, LEARNED_ID_PREFIX, MAX_ID_LENGTH, CandidateCase
from cbrkit.engine.context import EngineContext
from cbrkit.engine.learn import apply_retention_policy, describe_conflict, find_changed_attributes
from cbrkit.engine.notices import describe_new_cases
from cbrkit.engine.staging import StagedTransaction
from cbrkit.io.parsing.case_rows import CaseRows
from cbrkit.retain.policies.basic import Always
from cbrkit.store.transaction import Transaction

type ConflictAction = Literal["error", "update", "skip"]

DEFAULT_ID_COLUMN = "id"


@dataclass(frozen=True)
class LearnManyResult:
    """What `learn_many` did. Each row is retained, declined, skipped or invalid.

    Example:
        >>> result = engine.learn_many([{"area": 75, "band": "high"}, {"area": "large"}], skip_invalid=True)
        >>> result.retained_count, list(result.errors)
        (1, [1])
    """

    retained_count: int
    """The number of rows that were added, or that updated a case."""
    updated_count: int
    """How many of those updated a case."""
    declined_count: int
    """The number of rows that the retention policy declined."""
    skipped_count: int
    """The number of rows whose id was in use, and that changed nothing."""
    ids: Sequence[str | None] = field(repr=False)
    """The id of each retained row, and None for each other row."""
    forgotten: Sequence[str] = field(repr=False)
    """The ids of the cases that the policy evicted, including those of earlier rows."""
    errors: Mapping[int, str]
    """The message of each invalid row, by row index."""
    revision: int | None
    """The revision that `undo` reverts, or None if nothing was written."""
    notices: Sequence[str] = ()
    """A warning for each label that no earlier case has and that resembles a common one."""

    def to_json(self) -> dict[str, Any]:
        """Convert the result to JSON values.

        Returns:
            The object that the CLI and the REST service return.

        Example:
            >>> engine.learn_many([{"area": 75, "band": "high"}]).to_json()["retained_count"]
            1
        """
        errors = [{"row": row, "message": message} for row, message in self.errors.items()]
        return vars(self) | {
            "ids": list(self.ids),
            "forgotten": list(self.forgotten),
            "errors": errors,
            "notices": list(self.notices),
        }


def learn_table(
    context: EngineContext,
    table: object,
    *,
    on_conflict: ConflictAction,
    skip_invalid: bool,
    actor: str | None,
    reason: str | None,
) -> LearnManyResult:
    """Implement `Engine.learn_many`."""
    if on_conflict not in get_args(ConflictAction.__value__):
        raise DataError(f"on_conflict: {unknown('action', on_conflict, get_args(ConflictAction.__value__))}")
    cases = context.repository.sync()
    schema = cases.schema
    id_column = schema.id or ("" if schema.get(DEFAULT_ID_COLUMN) else DEFAULT_ID_COLUMN)
    rows = context.read_case_rows(table, cases, schema.problem + schema.solution, id_column)
    _find_unusable_rows(rows)
    if not skip_invalid:
        rows.raise_errors()
    given_ids = set(rows.ids) - {""}
    has_repeated_ids = len(given_ids) < len(rows.ids) - rows.ids.count("")
    if "" in rows.ids:
        prefix = f"{LEARNED_ID_PREFIX}{generate_id()}-"
        rows.ids = [id or f"{prefix}{number}" for number, id in enumerate(rows.ids, 1)]
    parse_errors = rows.errors
    notices = describe_new_cases(cases, rows.table)

    def write_changes(transaction: Transaction) -> LearnManyResult:
        rows.errors = dict(parse_errors)  # a transaction may be run again
        batch = _Batch(context, rows, on_conflict)
        keeps_all = type(context.resolved_config.config.retain) is Always
        with track_progress("Learning", len(rows.ids)) as report_progress:
            if keeps_all and not has_repeated_ids and not any(transaction.cases.notes.items(REJECTED_TOPIC)):
                batch.add_all_rows(transaction, transaction.cases.ids.select_known_ids(given_ids))
                report_progress(len(rows.ids))
            else:
                batch.apply_policies_to_rows(transaction, report_progress)
        if not skip_invalid:
            rows.raise_errors()
        result = batch.create_result(transaction)
        transaction.reason = f"{result.retained_count:,} of {len(rows.ids):,} rows were retained"
        return result

    result, _ = context.repository.commit("learn", write_changes, actor, reason)
    return replace(result, notices=notices)


def _find_unusable_rows(rows: CaseRows) -> None:
    """Record the errors that `learn` would raise for rows whose cells are all valid."""
    table, schema = rows.table, rows.table.schema
    has_no_problem = np.isnan(table.cells[:, : len(schema.problem)]).all(axis=1)
    for row in np.flatnonzero(has_no_problem).tolist():
        rows.add_error(row, EMPTY_PROBLEM_MESSAGE)
    for row in np.flatnonzero(~get_solved_mask(table, slice(None))).tolist():
        rows.add_error(row, "the solution has no value")
    if model := schema.bound_models.get("solution"):
        has_blank = np.isnan(table.cells[:, [attribute.slot for attribute in schema.solution]]).any(axis=1)
        for row in np.flatnonzero(has_blank).tolist():
            try:
                model.check_completeness(table.record(row, schema.solution))
            except ValueError as error:
                rows.add_error(row, str(error))
    if max(map(len, rows.ids), default=0) > MAX_ID_LENGTH:
        for row in (row for row, id in enumerate(rows.ids) if len(id) > MAX_ID_LENGTH):
            rows.add_error(row, f"the id is longer than {MAX_ID_LENGTH:,} characters")


class _Batch:
    """Writes the valid rows to one transaction, and counts the outcomes."""

    def __init__(self, context: EngineContext, rows: CaseRows, on_conflict: ConflictAction) -> None:
        self._context = context
        self._rows = rows
        self._on_conflict = on_conflict
        self._is_retained = np.zeros(len(rows.ids), bool)
        self._updated_count = self._declined_count = self._skipped_count = 0
        self._forgotten_ids: list[str] = []

    def add_all_rows(self, transaction: Transaction, known_ids: set[str]) -> None:
        """Add the rows as one block. `known_ids` includes every id of the rows that a live case has."""
        rows, is_new = self._rows, np.ones(len(self._rows.ids), bool)
        is_new[list(rows.errors)] = False
        for row, id in enumerate(rows.ids if known_ids else ()):
            if id in known_ids and is_new[row] and transaction.find_sequence_number(id) is not None:
                is_new[row] = False
                self._resolve_conflict(transaction, row)
        self._is_retained |= is_new
        if is_new.all():
            transaction.add_cases(rows.ids, rows.table, is_new=True)
        else:
            new_ids = [rows.ids[row] for row in np.flatnonzero(is_new).tolist()]
            transaction.add_cases(new_ids, rows.table.take(is_new), is_new=True)

    def apply_policies_to_rows(self, transaction: Transaction, report_progress: ProgressCallback) -> None:
        """Let the policy decide on each row, given the cases and the notes that the earlier rows left."""
        staged = StagedTransaction(transaction, self._context.repository.projection.last_serial_number)
        context = self._context.copy()  # its caches will hold uncommitted cases
        for row, id in enumerate(self._rows.ids):
            if row not in self._rows.errors:
                if staged.find_sequence_number(id) is None:
                    self._apply_policies_to_row(context, staged, row)
                else:
                    self._resolve_conflict(staged, row)
                staged.apply_staged_changes()
            report_progress(1)
        staged.flush_changes()

    def create_result(self, transaction: Transaction) -> LearnManyResult:
        ids: list[str | None] = [*self._rows.ids]
        for row in np.flatnonzero(~self._is_retained).tolist():
            ids[row] = None
        has_changes = transaction.changes or transaction.blocks or transaction.notes
        return LearnManyResult(
            int(self._is_retained.sum()),
            self._updated_count,
            self._declined_count,
            self._skipped_count,
            ids,
            self._forgotten_ids,
            dict(sorted(self._rows.errors.items())),
            transaction.revision if has_changes else None,
        )

    def _apply_policies_to_row(self, context: EngineContext, transaction: Transaction, row: int) -> None:
        try:
            result = apply_retention_policy(context, transaction, self._create_candidate(row))
        except Error as error:
            error.add_note(f"while learning row {row + 1} of the table")
            raise
        self._is_retained[row] = result.retained
        self._declined_count += not result.retained
        self._forgotten_ids += result.forgotten

    def _create_candidate(self, row: int) -> CandidateCase:
        table, schema = self._rows.table, self._rows.table.schema
        problem, solution, info = (table.record(row, role) for role in (schema.problem, schema.solution, schema.info))
        case = Case(
            self._rows.ids[row],
            schema.present("problem", problem),
            schema.present("solution", solution),
            schema.nest(info),
        )
        missing_attributes = tuple(name for name, value in problem.items() if value is None)
        return CandidateCase(case, problem, solution, problem | solution | info, missing_attributes)

    def _resolve_conflict(self, transaction: Transaction, row: int) -> None:
        """Handle a row whose id a live case has. An equal row is a retry, and never an error."""
        rows, id = self._rows, self._rows.ids[row]
        if self._on_conflict == "skip":
            self._skipped_count += 1
            return
        values = rows.table.record(row, rows.get_given_attributes(row))
        changed_attributes = find_changed_attributes(transaction.cases, id, values)
        if not changed_attributes:
            self._skipped_count += 1
        elif self._on_conflict == "error":
            conflict = describe_conflict(transaction.cases, id, changed_attributes[0], values)
            rows.add_error(row, f"{conflict}; choose another id, or set `on_conflict` to update or skip")
        else:
            changes = {attribute.name: values[attribute.name] for attribute in changed_attributes}
            transaction.correct_case(id, rows.table.schema.plain(changes))
            self._is_retained[row] = True
            self._updated_count += 1
