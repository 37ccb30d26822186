"""Prints answers and matches in each output format."""

import json
import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np

from cbrkit.cases.blanks import BLANK_LABEL
from cbrkit.cli.analyses import Section
from cbrkit.cli.arguments import Format
from cbrkit.cli.batch_output import SolvedBatch, create_answer_columns, join_notices
from cbrkit.cli.columns import (
    CHUNK_ROW_COUNT,
    Columns,
    decode_columns,
    join_columns,
    print_columns,
)
from cbrkit.cli.console import print_json, print_lines, print_to_stderr
from cbrkit.engine.answer import Answer, has_listed_probabilities
from cbrkit.explain.serialization import serialize_matches, serialize_ranking
from cbrkit.explain.text import format_json_value, format_percent
from cbrkit.explain.ties import find_tie
from cbrkit.retrieve import Matches, Ranking


def print_answer(answer: Answer, format: Format, explain: bool, sections: Sequence[Section] = ()) -> None:
    _print_answer(answer, format, explain, sections)
    if format is Format.table:
        for section in sections:
            print_lines("", section.text)


def _print_answer(answer: Answer, format: Format, explain: bool, sections: Sequence[Section]) -> None:
    if format is Format.table and explain:
        print_lines(answer.explain())  # includes the notices
        return
    print_to_stderr(*answer.notices)
    if format is Format.json:
        print_json({**_serialize_answer(answer, explain), **{section.name: section.content for section in sections}})
        return
    solution = answer.proposal.solution
    values = {
        attribute.name: None if value is None else attribute.type.plain(value)
        for attribute in answer.query.table.schema.solution
        for value in [(solution or {}).get(attribute.name)]
    }
    if format is Format.csv:
        trailing: Columns = {"reason": [answer.reason]} | {section.name: [section.text] for section in sections}
        if explain:
            trailing["explanation"] = [str(answer.explain())]
        print_columns([join_columns({}, {name: [value] for name, value in values.items()}, trailing)], format)
        return
    if solution:
        print_lines(*(_format_solution_line(answer, name, value) for name, value in values.items()))
    else:
        print_lines(f"no answer: {answer.reason}")
    print_lines(*answer.proposal.remarks)
    _print_supporting_matches(answer)


def print_answers(batches: Iterable[SolvedBatch], format: Format, explain: bool) -> None:
    """Print the answers to a file of queries. A table or CSV has the query columns, the solutions and the evidence."""
    if format is Format.json:
        _stream_json_array(
            {**_serialize_answer(answer, explain), **evidence}
            for batch in batches
            for answer, evidence in zip(batch.answers, batch.evidence.iter_json_objects(), strict=True)
        )
    elif format is Format.table and explain:
        for batch in batches:
            for row, (answer, evidence) in enumerate(
                zip(batch.answers, batch.evidence.iter_json_objects(), strict=True)
            ):
                intervals = (
                    f"Plausible {name}: {' to '.join(map(format_json_value, bounds))}"
                    for name, bounds in evidence["interval"].items()
                )
                print_lines(batch.queries.where(row), answer.explain(), *intervals, "")
    else:
        print_columns((create_answer_columns(batch, explain) for batch in batches), format)


def print_matches(matches: Matches, format: Format, explain: bool, sections: Sequence[Section] = ()) -> None:
    print_to_stderr(*matches.notices)
    if format is Format.json:
        records = serialize_matches(matches, len(matches))
        if explain:
            for record, match in zip(records, matches, strict=True):
                record["parts"] = match.parts
        print_json(
            {"matches": records, "notices": matches.notices} | {section.name: section.content for section in sections}
        )
        return
    if sections and format is Format.table:  # they explain why the table would be empty
        print_lines(*(section.text for section in sections))
        return
    print_to_stderr(*(section.text for section in sections))
    extra_columns: Columns = {}
    if explain:
        extra_columns["distance"] = matches.neighbours.distances
        for match in matches:
            for name, contribution in match.parts.items():
                extra_columns.setdefault(f"{name} part", []).append(contribution)
    print_columns([_create_match_columns(matches, slice(None), extra_columns)], format)


def print_ranking(ranking: Ranking, format: Format) -> None:
    """Print the matches of a file of queries. A table or CSV has one row per match, and numbers queries from 1."""
    if format is Format.json:
        _stream_json_array(serialize_ranking(ranking))
        return
    queries_per_chunk = max(CHUNK_ROW_COUNT // ranking.rows.shape[1], 1)
    starts = range(0, len(ranking) or 1, queries_per_chunk)
    parts = (_create_ranking_columns(ranking, slice(start, start + queries_per_chunk)) for start in starts)
    print_columns(parts, format)


def _format_solution_line(answer: Answer, name: str, value: object) -> str:
    text = f"{value:.6g}" if isinstance(value, float) and abs(value) < 1e6 else value
    text = BLANK_LABEL if value is None else text
    if votes := answer.votes.get(name):
        label = (answer.proposal.solution or {})[name]
        label = label if isinstance(label, Hashable) else str(value)
        tie_text = ", tied" if answer.tied else ""
        if has_listed_probabilities(answer):
            return f"{name}: {text} (probability {format_percent(answer.probabilities[name].get(label, 0))}{tie_text})"
        return f"{name}: {text} ({votes.get(label, 0):.0%} of the vote{tie_text})"
    if name in answer.spread and isinstance(value, int | float):
        return f"{name}: {text} (spread {answer.spread[name]:.6g})"
    return f"{name}: {text}"


def _print_supporting_matches(answer: Answer) -> None:
    matches, support = answer.matches, answer.proposal.support
    tie = find_tie(matches.neighbours, support, answer.k)
    entries = tie.listed_entries if tie else slice(None)
    if matches:
        extra_columns: Columns = {} if support is None else {"share": support[entries]}
        if adaptations := answer.proposal.adaptations:
            solutions = [adaptations[entry].solution for entry in np.arange(len(matches))[entries].tolist()]
            for attribute in matches.query.table.schema.solution:
                values = (solution.get(attribute.name) for solution in solutions)
                extra_columns[f"adapted {attribute.name}"] = [
                    None if value is None else attribute.type.plain(value) for value in values
                ]
        print_lines("")
        print_columns([_create_match_columns(matches, entries, extra_columns)], Format.table)
    if tie:
        print_lines(f"... and {len(matches) - answer.k:,} more that tie for the last place, among {tie}")


def _serialize_answer(answer: Answer, explain: bool) -> Mapping[str, object]:
    return answer.explain().to_json() if explain else answer.to_json()


def _create_match_columns(matches: Matches, entries: slice | list[int], extra_columns: Columns) -> Columns:
    neighbours = matches.neighbours
    cases = neighbours.cases
    leading = {"id": neighbours.ids[entries], "similarity": neighbours.similarities[entries], **extra_columns}
    return join_columns(leading, decode_columns(cases.table, cases.schema.attributes, neighbours.rows[entries]), {})


def _create_ranking_columns(ranking: Ranking, query_slice: slice) -> Columns:
    cases = ranking.cases
    output_mask = ranking.rows[query_slice] >= 0
    output_mask[:, 0] = True  # a query without a match still has a row, with the reason
    query_indices, ranks = np.nonzero(output_mask)
    query_indices = query_indices + query_slice.start
    case_rows = ranking.rows[query_slice][output_mask]
    has_case = case_rows >= 0

    table = cases.table.blank(len(case_rows))
    table.cells[has_case] = cases.table.cells[case_rows[has_case]]
    ids = np.full(len(case_rows), None)
    ids[has_case] = cases.ids_of(case_rows[has_case])
    reasons = np.full(len(case_rows), None)
    unmatched_queries = query_indices[~has_case].tolist()
    reasons[~has_case] = [ranking.errors.get(index, "no case is eligible") for index in unmatched_queries]
    similarities = np.where(has_case, 1 - ranking.distances[query_slice][output_mask], np.nan)
    notices = join_notices(ranking.row_notices, query_indices.tolist())
    leading = {"query": query_indices + 1, "rank": ranks + 1, "id": ids, "similarity": similarities}
    return join_columns(
        leading, decode_columns(table, cases.schema.attributes), {"reason": reasons, "notices": notices}
    )


def _stream_json_array(records: Iterable[object]) -> None:
    """Print a JSON array with one item per line, without holding it in memory."""
    encoder = json.JSONEncoder(allow_nan=False)
    is_empty = True
    for record in records:
        sys.stdout.write(("[\n" if is_empty else ",\n") + encoder.encode(record))
        is_empty = False
    print("[]" if is_empty else "\n]")
