"""The adjustment grid of a valuation: each comparable case, its adjustments, its adapted value and its share."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cbrkit.cases import Attribute, CaseBase, Integer, Number
from cbrkit.explain.text import round_preserving_sum
from cbrkit.retrieve import Matches
from cbrkit.reuse import Proposal

MAX_DECIMALS = 6
SHARE_DECIMALS = 8
MIN_STEPS_PER_RANGE = 100  # so that the mean of ratings from 1 to 5 is not rounded to a whole number
PRECISION_SAMPLE_SIZE = 1000
MAX_LISTED_VOTERS = 50  # or k, if it is larger
UNATTRIBUTED_CAUSE = "other"


class GridRow(NamedTuple):
    """One row of the grid. For a number, `value` plus `adjustments` is `adapted_value`."""

    kind: str
    """What the row shows: "case", "tied cases", "revision" or "answer"."""
    case_id: str | None = None
    similarity: float | None = None
    value: Any = None
    adjustments: dict[str, float] | None = None
    """The amounts by the attribute that caused them."""
    adapted_value: Any = None
    share: float | None = None
    contribution: float | None = None
    """`share` times `adapted_value`. The rows before the answer add up to its contribution."""
    remark: str | None = None


def find_decimal_count(cases: CaseBase, attribute: Attribute) -> int | None:
    """Return the number of decimals of the cases' values, or None if the attribute is not a number."""
    if not isinstance(attribute.type, Number):
        return 0 if isinstance(attribute.type, Integer) else None
    values = cases.table.cells[cases.sample(PRECISION_SAMPLE_SIZE), attribute.slot]
    values = values[~np.isnan(values)]
    value_range = float(np.ptp(values)) if len(values) else 0.0
    min_count = max(math.ceil(math.log10(MIN_STEPS_PER_RANGE / value_range)), 0) if value_range else 0
    for count in range(min_count, MAX_DECIMALS):
        if np.allclose(np.round(values, count), values, rtol=1e-12, atol=0):
            return count
    return max(min_count, MAX_DECIMALS)


def build_grid_rows(
    proposal: Proposal, matches: Matches, k: int, attribute: Attribute, value: Any, decimal_count: int | None
) -> list[GridRow]:
    """Return the rows for one solution attribute, with the answer's `value` last. A blank has none."""
    if value is None:
        return []
    rows = list(_iter_voter_rows(proposal, matches, attribute))
    listed_count = max(k, MAX_LISTED_VOTERS)
    remark = " ".join(proposal.remarks) or None
    if decimal_count is None:
        rows[listed_count:] = _merge_label_rows(rows[listed_count:])
        return [*rows, GridRow("answer", adapted_value=attribute.type.plain(value), remark=remark)]
    if len(rows) > listed_count:
        rows[listed_count:] = [_merge_number_rows(rows[listed_count:])]
    answer = round(value, decimal_count)
    contributions = [(row.share or 0) * row.adapted_value for row in rows]
    remainder = value - math.fsum(contributions)
    if abs(remainder) > 0.5 * 10**-decimal_count:
        rows.append(GridRow("revision", remark=remark or "The reuser does not take the weighted mean."))
        contributions.append(remainder)
    contributions = _round_to_total(contributions, answer, decimal_count)
    shares = round_preserving_sum([row.share or 0 for row in rows], SHARE_DECIMALS)
    rounded_rows = (
        _round_row(row, decimal_count)._replace(share=row.share and share, contribution=contribution)
        for row, share, contribution in zip(rows, shares, contributions, strict=True)
    )
    return [*rounded_rows, GridRow("answer", adapted_value=answer, contribution=answer)]


def _iter_voter_rows(proposal: Proposal, matches: Matches, attribute: Attribute) -> Iterator[GridRow]:
    """Yield the neighbours that have a share and a value, unrounded."""
    neighbours, name = matches.neighbours, attribute.name
    if proposal.support is None:
        return
    values = neighbours.cases.table.column(attribute, neighbours.rows).values()
    has_vote = (proposal.support != 0) & ~(attribute.numeric & np.isnan(neighbours.cells(attribute)))
    entries = np.flatnonzero(has_vote)
    total_share = float(proposal.support[entries].sum()) or 1.0
    for entry, case_id in zip(entries.tolist(), neighbours.cases.ids_of(neighbours.rows[entries]), strict=True):
        value = adapted_value = values[entry]
        amounts: dict[str, float] = defaultdict(float)
        remark = None
        if proposal.adaptations:
            adaptation = proposal.adaptations[entry]
            adapted_value = adaptation.solution.get(name, value)
            adjustments = [adjustment for adjustment in adaptation.adjustments if adjustment.attribute == name]
            remark = "; ".join(map(str, adjustments)) or None
            for adjustment in adjustments:
                if adjustment.amount is not None:
                    amounts[adjustment.cause or UNATTRIBUTED_CAUSE] += adjustment.amount
        value, adapted_value = (None if item is None else attribute.type.plain(item) for item in (value, adapted_value))
        similarity = round(1 - neighbours.distances.item(entry), 4)
        share = round(proposal.support.item(entry) / total_share, 15)
        yield GridRow("case", case_id, similarity, value, amounts, adapted_value, share, remark=remark)


def _merge_number_rows(rows: list[GridRow]) -> GridRow:
    shares = np.array([row.share for row in rows])
    weights = shares / (shares.sum() or 1)
    amounts: dict[str, float] = defaultdict(float)
    for row, weight in zip(rows, weights.tolist(), strict=True):
        for cause, amount in (row.adjustments or {}).items():
            amounts[cause] += weight * amount
    value, adapted_value = (weights @ np.array([(row.value, row.adapted_value) for row in rows])).tolist()
    remark = f"The weighted mean of {len(rows):,} cases."
    return GridRow("tied cases", None, rows[0].similarity, value, amounts, adapted_value, shares.sum(), remark=remark)


def _merge_label_rows(rows: list[GridRow]) -> Iterator[GridRow]:
    rows_by_label: dict[str, list[GridRow]] = defaultdict(list)
    for row in rows:
        rows_by_label[repr(row.adapted_value)].append(row)
    for group in rows_by_label.values():
        share = round(math.fsum(row.share or 0 for row in group), 15)
        first, remark = group[0], f"{len(group):,} cases."
        yield GridRow(
            "tied cases", None, first.similarity, adapted_value=first.adapted_value, share=share, remark=remark
        )


def _round_row(row: GridRow, decimal_count: int) -> GridRow:
    if row.adapted_value is None:
        return row
    value, adapted_value = round(row.value, decimal_count), round(row.adapted_value, decimal_count)
    amounts = defaultdict(float, row.adjustments or {})
    remainder = row.adapted_value - row.value - math.fsum(amounts.values())
    if abs(remainder) > 0.5 * 10**-decimal_count or (not amounts and value != adapted_value):  # such as a limit
        amounts[UNATTRIBUTED_CAUSE] += remainder
    rounded_amounts = _round_to_total(list(amounts.values()), adapted_value - value, decimal_count)
    adjustments = dict(zip(amounts, rounded_amounts, strict=True))
    return row._replace(value=value, adjustments=adjustments, adapted_value=adapted_value)


def _round_to_total(parts: list[float], total: float, decimal_count: int) -> list[float]:
    """Round `parts` so that they add up to `total`, which is their rounded sum up to one step."""
    scale = 10**decimal_count
    steps = [round(part * scale) for part in parts]
    while parts and (shortfall := round(total * scale) - sum(steps)):
        direction = 1 if shortfall > 0 else -1
        errors = [direction * (part * scale - step) for part, step in zip(parts, steps, strict=True)]
        steps[errors.index(max(errors))] += direction * max(abs(shortfall) // len(parts), 1)
    return [step / scale for step in steps]
