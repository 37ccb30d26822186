"""Contrastive explanations: why one case ranks above another, and the nearest unlike neighbour."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from cbrkit.cases.case_base import UnknownCase
from cbrkit.cases.filters import Where
from cbrkit.core import Ints, reach
from cbrkit.cycle import Cycle, CycleResult
from cbrkit.explain.serialization import serialize_matches
from cbrkit.explain.tables import build_comparison_table
from cbrkit.explain.targets import TargetCondition
from cbrkit.explain.text import (
    DECIMALS,
    Block,
    RichText,
    format_query_value,
    format_solution,
    format_value,
    truncate_text,
)
from cbrkit.retrieve import Match, Matches, Neighbours

MAX_REASONS = 3


class Comparison(RichText):
    """Why one case ranks above another. It is a string, with its data as attributes.

    Example:
        >>> comparison = engine.solve({"area": 60}).compare("4", "2")
        >>> comparison.lead
        {'area': 0.3125}
    """

    nearer: Match
    farther: Match
    lead: Mapping[str, float]
    """Each attribute's contribution to the difference in distance, largest first. They sum to that difference."""
    _pair: Matches

    def to_json(self) -> dict[str, Any]:
        """Return both matches, `lead`, and the text as `explanation`, in JSON values."""
        nearer, farther = serialize_matches(self._pair, 2)
        return {"nearer": nearer, "farther": farther, "lead": dict(self.lead), "explanation": str(self)}


class Rival(Comparison):
    """The nearest case with another solution, compared with the nearest case that supports the answer.

    Example:
        >>> engine.solve({"area": 60}).rival().match.case.id
        '4'
    """

    match: Match
    """The case with another solution."""

    def to_json(self) -> dict[str, Any]:
        """Return the JSON values of the comparison, with the rival as `match`."""
        record = super().to_json()
        return {"match": record["nearer" if self.match == self.nearer else "farther"], **record}


def compare(matches: Matches, first: Match | str, second: Match | str) -> Comparison:
    """Explain why one of two cases is nearer to the query of `matches`.

    Args:
        matches: The result of a retrieval. It supplies the query and the similarity.
        first: A match, or the id of any live case.
        second: The other one.

    Returns:
        The two cases in rank order, with each attribute's part in the difference.

    Raises:
        UnknownCase: No live case has one of the ids.

    Example:
        >>> compare(engine.retrieve({"area": 60}), "4", "2").nearer.case.id
        '2'
    """
    cases = matches.neighbours.cases
    ids = [case.case.id if isinstance(case, Match) else str(case) for case in (first, second)]
    rows = [cases.row_of(case_id) for case_id in ids]
    if None in rows:
        raise UnknownCase(ids[rows.index(None)])
    return _compare_rows(matches, np.array(rows))


def find_rival(cycle: Cycle, result: CycleResult, to: Where | None = None) -> Rival | None:
    """Return the nearest case that meets the target `to`, or None if there is none."""
    target = TargetCondition.from_result(result, to)
    matches = result.build_matches()
    rival_rows = target.find_nearest_rows(cycle, result, 1)
    if not rival_rows or not len(matches):
        return None
    cases = result.cases
    rival_row = rival_rows[0]
    voter_rows = matches.neighbours.rows
    supporting_rows = voter_rows[~target.compute_mask(cases.table.take(voter_rows))]
    reference_row = supporting_rows[0] if len(supporting_rows) else voter_rows[0]
    rival_id = cases.case(rival_row).id
    solution = format_solution(cases.schema, cases.table.record(rival_row, cases.schema.solution))
    heading = f"The nearest case with {target.description} is case {rival_id}: {solution}."
    comparison = _compare_rows(matches, np.array([reference_row, rival_row]), (heading,))
    match = comparison.nearer if comparison.nearer.case.id == rival_id else comparison.farther
    blocks = comparison._blocks
    if comparison.nearer == comparison.farther:
        blocks = [[heading], build_comparison_table(matches, [match])]
    return Rival._from_blocks(blocks, **vars(comparison), match=match)


def _compare_rows(matches: Matches, rows: Ints, heading: tuple[str, ...] = ()) -> Comparison:
    cases = matches.neighbours.cases
    distances = matches.metric.distances(matches.query.table, np.zeros(2, np.intp), rows)
    is_tie = distances.max() <= reach(distances.min())
    order = np.argsort(cases.get_sequence_numbers(rows) if is_tie else distances)
    neighbours = Neighbours(cases, np.array([0, 2]), rows[order], distances[order], np.ones(2), np.full(1, np.inf))
    pair = Matches(matches.metric, matches.query, neighbours)
    nearer, farther = pair
    differences = {name: farther.parts[name] - part for name, part in nearer.parts.items()}
    lead = dict(sorted(differences.items(), key=lambda item: -item[1]))
    if is_tie:
        summary = (
            f"Cases {nearer.case.id} and {farther.case.id} are equally near. "
            "Learned cases come first, newest first, then the files' in row order."
        )
    else:
        summary = (
            f"Case {nearer.case.id} ranks above case {farther.case.id}, "
            f"by {farther.distance - nearer.distance:.{DECIMALS}f} in similarity."
        )
    lines = [summary, *_describe_advantages(pair, 0, lead), *_describe_advantages(pair, 1, reversed(lead))]
    blocks: list[Block] = [heading, lines, build_comparison_table(pair, [nearer, farther])]
    return Comparison._from_blocks(blocks, nearer=nearer, farther=farther, lead=lead, _pair=pair)


def _describe_advantages(pair: Matches, index: int, names: Iterable[str]) -> Iterator[str]:
    """Describe the first attributes of `names` in which `pair[index]` is nearer than the other match."""
    cases = pair.neighbours.cases
    other_index = 1 - index
    records = [cases.table.record(row, cases.schema.problem) for row in pair.neighbours.rows.tolist()]
    # Under a power mean, equal values can have unequal parts, so compare the local similarities.
    advantages = [name for name in names if pair[index].local[name] > pair[other_index].local[name]]
    for name in advantages[:MAX_REASONS]:
        attribute = cases.schema.by_name[name]
        query_value = format_query_value(pair.query, attribute)
        case_value, other_value = (
            truncate_text(format_value(attribute, record[name])) for record in (records[index], records[other_index])
        )
        yield (
            f"  {name} favours case {pair[index].case.id}: {case_value} against {other_value}, "
            f"where the query has {query_value}"
        )
