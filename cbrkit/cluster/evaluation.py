"""Evaluation as a stream of splits, each of which is released when it has been scored."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from cbrkit.cases.blanks import get_solved_mask
from cbrkit.cluster.cases import ClusterCases
from cbrkit.cluster.errors import ClusterError
from cbrkit.config import EvaluationSettings
from cbrkit.core import DataError
from cbrkit.cycle import Cycle
from cbrkit.engine import Engine
from cbrkit.engine.context import EngineContext
from cbrkit.io import ParsedTable
from cbrkit.learning import EvaluationSplit
from cbrkit.learning.evaluation.hold_out_table import HoldOutTable
from cbrkit.learning.evaluation.splits import sample_rows

SPLIT_SIZE = 2**15  # queries in memory at a time
MAX_REPORTED_ERRORS = 100


def iter_leave_one_out_splits(
    create_cycle: Callable[[], Cycle], cases: ClusterCases, sample_size: int | None, seed: int
) -> Iterator[EvaluationSplit]:
    sampled_ranks = None if sample_size is None else cases.sample_indices(sample_size, seed)
    query_count = len(cases) if sampled_ranks is None else len(sampled_ranks)
    has_solved_case = False
    for start in range(0, query_count, SPLIT_SIZE):
        ranks = np.arange(start, min(start + SPLIT_SIZE, query_count))
        numbers = cases.revision.get_numbers_by_rank(ranks if sampled_ranks is None else sampled_ranks[ranks])
        cycle = create_cycle()
        assert isinstance(cycle.cases, ClusterCases)
        rows = cycle.cases.fetch_rows(numbers)
        is_solved = cycle.cases.solved(rows)
        if is_solved.any():
            has_solved_case = True
            rows = rows[is_solved]
            # Sequence numbers stay valid after the fetched rows are released.
            yield EvaluationSplit(cycle, cycle.cases.table.take(rows), numbers[is_solved], True, case_rows=rows)
    if not has_solved_case:
        raise DataError("no case has a solution, so there is nothing to measure")


def iter_held_out_blocks(
    sources: Iterable[object], context: EngineContext, cases: ClusterCases, sample: Engine, settings: EvaluationSettings
) -> Iterator[ParsedTable]:
    """Parse each block of a test table, and raise ClusterError if it overlaps `sample`, a sample of `cases`."""
    for source in sources:
        parsed = sample.context.read_queries(source, sample.cases, with_solution=True)
        if np.delete(get_solved_mask(parsed.table), list(parsed.errors)).any():
            table = HoldOutTable(parsed, sample.cases, settings)
            if table.is_leaking.any():
                raise ClusterError(
                    "test: some rows repeat a case, share its group or are no later than it, so they are not held "
                    "out; remove them, or evaluate `engine.sample(100_000)`"
                )
        yield context.read_queries(source, cases, with_solution=True)


def iter_hold_out_splits(
    create_cycle: Callable[[], Cycle],
    blocks: Iterable[ParsedTable],
    notices: list[str],
    sample_size: int | None,
    seed: int,
) -> Iterator[EvaluationSplit]:
    """Append to `notices` the rows that cannot be scored."""
    row_count = unsolved_count = invalid_count = 0
    errors: list[str] = []
    for block in blocks:
        table = block.table
        is_scorable = get_solved_mask(table)
        is_scorable[list(block.errors)] = False
        rows = np.flatnonzero(is_scorable)
        if len(sampled_rows := sample_rows(rows, sample_size, seed)):
            yield EvaluationSplit(create_cycle(), table.take(sampled_rows), row_count + sampled_rows)
        notices += [notice for notice in block.notices if notice not in notices]
        errors += list(block.errors.values())[: MAX_REPORTED_ERRORS - len(errors)]
        row_count += len(table)
        invalid_count += len(block.errors)
        unsolved_count += len(table) - len(rows) - len(block.errors)
    if row_count == unsolved_count + invalid_count:
        raise DataError(f"no row of the test table can be scored: {errors[0] if errors else 'none has a solution'}")
    if unsolved_count:
        notices.append(f"rows without a solution were left out: {unsolved_count}")
    notices += [f"{error}; the row was left out" for error in errors]
    if invalid_count > len(errors):
        notices.append(f"{invalid_count - len(errors)} more invalid rows were left out")
