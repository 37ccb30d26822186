"""Cases, matches and answers as JSON values, in the one format that the CLI and the service share."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from cbrkit.cases import Boolean, CaseBase, Category, Integer, Number, Ordinal, Schema
from cbrkit.core import Ints
from cbrkit.explain.ties import find_tie
from cbrkit.retrieve import Matches, Ranking
from cbrkit.reuse import Proposal
from cbrkit.reuse.confidence import Probabilities

type JsonObject = dict[str, Any]

MATCH_BATCH_SIZE = 4096
CATEGORICAL_TYPES = (Category, Ordinal, Boolean)


class _ColumnLayout:
    """A schema's columns, grouped by the conversion that their cells need to become JSON values."""

    def __init__(self, schema: Schema) -> None:
        attributes = schema.attributes
        self.problem_names = [attribute.name for attribute in schema.problem]
        self.solution_names = [attribute.name for attribute in schema.solution]
        self.info_names = [attribute.name for attribute in schema.info]
        self.integer_columns = [attribute.slot for attribute in attributes if type(attribute.type) is Integer]
        self.categorical_columns = [
            attribute.slot for attribute in attributes if type(attribute.type) in CATEGORICAL_TYPES
        ]
        self.other_attributes = [
            attribute for attribute in attributes if type(attribute.type) not in (Number, Integer, *CATEGORICAL_TYPES)
        ]


_get_column_layout = lru_cache(64)(_ColumnLayout)


def serialize_values(schema: Schema, values: Mapping[str, object]) -> JsonObject:
    """Convert typed values by attribute name."""
    return schema.nest(
        {name: None if value is None else schema.by_name[name].type.plain(value) for name, value in values.items()}
    )


def serialize_case(cases: CaseBase, row: int) -> JsonObject:
    """Convert the case in `row`."""
    return serialize_cases(cases, [row])[0]


def serialize_cases(cases: CaseBase, rows: Sequence[int] | Ints) -> list[JsonObject]:
    """Convert the cases in `rows`."""
    schema = cases.schema
    table = cases.table
    layout = _get_column_layout(schema)
    row_indices = np.asarray(rows, np.intp)
    vocabularies = [(column, table.vocabularies[column].values) for column in layout.categorical_columns]
    records: list[JsonObject] = []
    for sequence_number, values in zip(
        cases.get_sequence_numbers(row_indices).tolist(), table.cells.take(row_indices, 0).tolist(), strict=True
    ):
        if math.isnan(sum(values)):
            values = [None if math.isnan(cell) else cell for cell in values]
        for column, vocabulary in vocabularies:
            if (cell := values[column]) is not None:
                values[column] = vocabulary[int(cell)]
        for column in layout.integer_columns:
            if (cell := values[column]) is not None:
                values[column] = int(cell)
        for attribute in layout.other_attributes:
            if (cell := values[attribute.slot]) is not None:
                values[attribute.slot] = attribute.type.plain(table.decode(attribute, cell))
        value_iterator = iter(values)  # each role consumes its own columns; `strict=` would make each `zip` slower
        records.append(
            {
                "id": cases.ids.get_id(sequence_number),
                "problem": dict(zip(layout.problem_names, value_iterator)),  # noqa: B905
                "solution": dict(zip(layout.solution_names, value_iterator)),  # noqa: B905
                "info": dict(zip(layout.info_names, value_iterator, strict=False)) if layout.info_names else {},
            }
        )
    if schema.nested_objects:
        for record in records:
            record.update({role: schema.nest(record[role]) for role in ("problem", "solution", "info")})
    return records


def serialize_matches(matches: Matches, limit: int) -> list[JsonObject]:
    """Convert the first `limit` matches."""
    return _serialize_entries(matches, slice(limit))


def _serialize_entries(matches: Matches, entries: slice | list[int]) -> list[JsonObject]:
    neighbours = matches.neighbours
    rows = neighbours.rows[entries]
    if not len(rows):
        return []
    local_distances, weights = matches.metric.local(matches.query.table, np.zeros(len(rows), np.intp), rows)
    names = _get_column_layout(neighbours.cases.schema).problem_names
    query_weights = weights[0].tolist()
    if not all(query_weights):
        names = list(itertools.compress(names, query_weights))
        local_distances = local_distances[:, weights[0] > 0]
    records = serialize_cases(neighbours.cases, rows)
    for record, distance, similarities in zip(
        records, neighbours.distances[entries].tolist(), (1 - local_distances).tolist(), strict=True
    ):
        record["similarity"] = 1 - distance
        record["distance"] = distance
        record["local"] = dict(zip(names, similarities))  # noqa: B905  # `strict=` is slower
    return records


def serialize_ranking(ranking: Ranking) -> Iterator[JsonObject]:
    """Yield each query's matches in the format of `serialize_matches`, or its error message."""
    names = _get_column_layout(ranking.cases.schema).problem_names
    batch_size = max(MATCH_BATCH_SIZE // ranking.rows.shape[1], 1)
    for start in range(0, len(ranking), batch_size):
        batch = slice(start, start + batch_size)
        has_match = ranking.rows[batch] >= 0
        rows = ranking.rows[batch][has_match]
        distances = ranking.distances[batch][has_match]
        records = serialize_cases(ranking.cases, rows)
        if records:
            local_distances, weights = ranking.metric.local(ranking.queries, has_match.nonzero()[0] + start, rows)
            for record, distance, similarities, is_compared in zip(
                records, distances.tolist(), (1 - local_distances).tolist(), (weights > 0).tolist(), strict=True
            ):
                record["similarity"] = 1 - distance
                record["distance"] = distance
                record["local"] = dict(itertools.compress(zip(names, similarities, strict=True), is_compared))
        record_iterator = iter(records)
        for query_index, count in enumerate(has_match.sum(axis=1).tolist(), start):
            yield {
                "matches": list(itertools.islice(record_iterator, count)),
                "reason": ranking.errors.get(query_index),
                "notices": ranking.row_notices.get(query_index, []),
            }


def serialize_answer(
    proposal: Proposal, matches: Matches, limit: int, notices: Sequence[str], probabilities: Probabilities
) -> JsonObject:
    """Convert an answer, with at most `limit` matches and suggestions."""
    tie = find_tie(matches.neighbours, proposal.support, limit)
    entries = tie.listed_entries if tie else slice(limit)
    records = _serialize_entries(matches, entries)
    shares = [None] * len(records) if proposal.support is None else proposal.support[entries].tolist()
    for record, share in zip(records, shares, strict=True):
        record["share"] = share
    schema = matches.neighbours.cases.schema
    answer = {
        "solution": None if proposal.solution is None else serialize_values(schema, proposal.solution),
        "reason": proposal.reason,
        "probabilities": {name: _serialize_keys(values) for name, values in probabilities.items()},
        "votes": {name: _serialize_keys(shares) for name, shares in proposal.votes.items()},
        "spread": dict(proposal.spread),
        "tied": proposal.tied,
        "remarks": list(proposal.remarks),
        "notices": list(notices),
        "voters": len(matches),
        "tie": tie and tie.to_json(),
        "matches": records,
    }
    if proposal.expected_costs:
        answer["expected_costs"] = _serialize_keys(proposal.expected_costs)
    if proposal.alternatives:
        answer["suggestions"] = [
            {
                "solution": serialize_values(schema, suggestion.solution),
                "share": suggestion.share,
                "cases": list(suggestion.cases[:limit]),
            }
            for suggestion in itertools.islice(proposal.alternatives, limit)
        ]
    return answer


def _serialize_keys(numbers: Mapping[Any, float]) -> dict[str, float]:
    return {key if type(key) is str else _format_json_key(key): number for key, number in numbers.items()}


def _format_json_key(value: object) -> str:
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)
