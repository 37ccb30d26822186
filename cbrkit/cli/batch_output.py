"""The table of a batch's answers with their evidence, and the Excel workbook that adds the adjustment grid."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cbrkit.cases import Column, Integer, Number
from cbrkit.cli.columns import Columns, count_rows, decode_column, decode_columns, iter_aligned_chunks, join_columns
from cbrkit.cli.console import print_to_stderr
from cbrkit.core import fold
from cbrkit.engine.answer import Answers
from cbrkit.engine.evidence import BatchEvidence
from cbrkit.explain.adjustment_grid import GridRow, build_grid_rows, find_decimal_count
from cbrkit.io import Sheet, write_table
from cbrkit.io.arrays import Cell, to_list
from cbrkit.io.writing import ANSWER_SHEET_NAMES, MAX_EXCEL_ROWS, write_workbook

LIST_SEPARATOR = "; "
SCORE_DECIMALS = 4  # of a probability or a similarity in a workbook
MAX_IDS_PER_CELL = 100  # a cell of a workbook has a limited length


class SolvedBatch(NamedTuple):
    queries: Sheet
    answers: Answers
    evidence: BatchEvidence


def join_notices(row_notices: Mapping[int, list[str]], rows: Iterable[int]) -> list[str | None]:
    texts = {row: LIST_SEPARATOR.join(notices) for row, notices in row_notices.items()}
    return list(map(texts.get, rows))


def create_answer_columns(batch: SolvedBatch, explain: bool, *, is_workbook: bool = False) -> Columns:
    """Return the query's columns, the solution and the evidence. A workbook's numbers are rounded as the data is."""
    answers, evidence = batch.answers, batch.evidence
    solution = answers.table.schema.solution
    solution_columns = decode_columns(answers.table, solution)
    trailing: Columns = {
        name: decode_column(column) if isinstance(column, Column) else column
        for name, column in (evidence.get_confidence_columns() | {"similarity": evidence.similarities}).items()
    }
    query_columns = dict(batch.queries.columns)
    case_ids = evidence.case_ids
    if is_workbook:
        query_columns = _parse_number_columns(batch)
        case_ids = [[*ids[:MAX_IDS_PER_CELL], "..."] if len(ids) > MAX_IDS_PER_CELL else ids for ids in case_ids]
        decimal_counts = dict.fromkeys(trailing, SCORE_DECIMALS)
        for attribute in solution:
            if (count := find_decimal_count(evidence.cases, attribute)) is not None:
                solution_columns[attribute.name] = _round_cells(solution_columns[attribute.name], count)
                decimal_counts |= {f"{attribute.name}_low": count, f"{attribute.name}_high": count}
        trailing = {name: _round_cells(cells, decimal_counts[name]) for name, cells in trailing.items()}
    trailing["case_ids"] = [LIST_SEPARATOR.join(ids) or None for ids in case_ids]
    trailing |= {"reason": evidence.reasons, "notices": join_notices(answers.row_notices, range(len(answers)))}
    if explain:
        trailing["explanation"] = [str(answer.explain()) for answer in answers]
    solution_names = set(map(fold, solution_columns))
    query_columns = {
        f"given {name}" if fold(name) in solution_names else name: cells for name, cells in query_columns.items()
    }
    return join_columns({}, query_columns | solution_columns, trailing)


def write_answers(batches: Iterable[SolvedBatch], path: Path, explain: bool) -> int:
    """Write the answers to `path`, and return their count."""
    is_workbook = path.suffix.lower() == ".xlsx"
    if is_workbook:
        batches = list(batches)
    table: Columns = {}
    for chunk in iter_aligned_chunks(
        create_answer_columns(batch, explain, is_workbook=is_workbook) for batch in batches
    ):
        for name, cells in chunk.items():
            # A spreadsheet would store a number with more than 15 digits as text.
            rounded_cells = (float(f"{cell:.15g}") if type(cell) is float else cell for cell in to_list(cells))
            table.setdefault(name, []).extend(rounded_cells)
    if is_workbook:
        write_workbook(dict(zip(ANSWER_SHEET_NAMES, [table, _create_grid_columns(batches)], strict=True)), path)
    else:
        write_table(table, path)
    return count_rows(table)


def _round_cells(cells: Iterable[Cell], decimal_count: int) -> list[Cell]:
    return [round(cell, decimal_count) if isinstance(cell, float) else cell for cell in to_list(cells)]


def _parse_number_columns(batch: SolvedBatch) -> Columns:
    """Return the query's columns, with numbers in place of their text. Other columns, such as ids, stay text."""
    columns, table = dict(batch.queries.columns), batch.answers.table
    for name, cells in batch.queries.columns.items():
        attribute = table.schema.get(name)
        if attribute and attribute.role == "problem" and isinstance(attribute.type, Number | Integer):
            columns[name] = list(
                map(_parse_number, to_list(cells), table.cells[:, attribute.slot].tolist(), strict=True)
            )
    return columns


def _parse_number(cell: Cell, number: float) -> Cell:
    with suppress(ValueError):
        if isinstance(cell, str) and float(cell) == number:
            return number
    return cell


def _iter_grids(batches: Iterable[SolvedBatch]) -> Iterator[tuple[int, str, list[GridRow]]]:
    """Yield each query's number from 1, a solution attribute's name, and their grid."""
    first_number = 1
    for _, answers, evidence in batches:
        solution = answers.table.schema.solution
        decimal_counts = {attribute: find_decimal_count(evidence.cases, attribute) for attribute in solution}
        for row in np.flatnonzero(answers.answered).tolist():
            answer = answers[row]
            for attribute, count in decimal_counts.items():
                # The batch's value is that of the answers' sheet. A single answer may differ in the last digit.
                value = answers.table.decode(attribute, answers.table.cells.item(row, attribute.slot))
                rows = build_grid_rows(answer.proposal, answer.matches, answer.k, attribute, value, count)
                yield first_number + row, attribute.name, rows
        first_number += len(answers)


def _create_grid_columns(batches: Iterable[SolvedBatch]) -> Columns:
    entries: list[tuple[int, str, GridRow]] = []
    for query_number, name, grid_rows in _iter_grids(batches):
        if len(entries) + len(grid_rows) > MAX_EXCEL_ROWS:
            print_to_stderr(f"warning: the adjustments end at query {query_number:,}, at Excel's limit of rows")
            break
        entries += [(query_number, name, row) for row in grid_rows]
    rows = [row for _, _, row in entries]
    causes = dict.fromkeys(cause for row in rows for cause in row.adjustments or ())
    return {
        "query": [query_number for query_number, _, _ in entries],
        "attribute": [name for _, name, _ in entries],
        "row": [row.kind for row in rows],
        "case": [row.case_id for row in rows],
        "similarity": [row.similarity for row in rows],
        "value": [row.value for row in rows],
        **{f"{cause} adjustment": [(row.adjustments or {}).get(cause) for row in rows] for cause in causes},
        "adapted value": [row.adapted_value for row in rows],
        "share": [row.share for row in rows],
        "contribution": [row.contribution for row in rows],
        "remark": [row.remark for row in rows],
    }
