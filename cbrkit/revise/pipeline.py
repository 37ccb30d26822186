"""Applies the revisers in order, to one candidate after another."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from cbrkit.cases import Schema, Table
from cbrkit.cases.blanks import get_solved_mask
from cbrkit.core import Bools, Floats
from cbrkit.retrieve import Neighbours
from cbrkit.reuse import Proposal, runners_up
from cbrkit.reuse.adjustment import format_solution
from cbrkit.reuse.solutions import compute_solution_key
from cbrkit.revise.cells import get_solution_slots, round_cells
from cbrkit.revise.reviser import Reviser

MAX_CANDIDATES = 100


def apply_revisers(
    revisers: Sequence[Reviser],
    call_reviser: Callable[[Reviser, Proposal], Proposal],
    proposal: Proposal,
    neighbours: Neighbours,
) -> Proposal:
    """Revise one query's proposal. After a veto, the next candidate starts again at the first reviser.

    Args:
        revisers: The revisers, in order.
        call_reviser: Calls one reviser's `revise` on a candidate.
        proposal: The reuser's proposal, which is the first candidate.
        neighbours: The neighbours, from which the other candidates are derived.

    Returns:
        The first candidate that no reviser vetoes, or an abstention that lists the vetoes.

    Example:
        >>> answer = engine.solve({"area": 75})
        >>> neighbours = answer.matches.neighbours
        >>> def call_reviser(reviser, candidate):
        ...     return reviser.revise(answer.query, candidate, neighbours)
        >>> revisers = [Reviser.from_function(lambda query, solution: solution["band"] != "low")]
        >>> apply_revisers(revisers, call_reviser, answer.proposal, neighbours).solution
        {'band': 'high'}
    """
    if proposal.solution is None or not revisers:
        return proposal
    vetoes: list[str] = []
    for candidate in islice(chain([proposal], runners_up(proposal, neighbours)), MAX_CANDIDATES):
        result = _revise_candidate(revisers, call_reviser, candidate, neighbours.cases.schema)
        if not result.vetoed:
            return replace(result, remarks=(*vetoes, *result.remarks)) if vetoes else result
        vetoes.append(f"{format_solution(candidate.solution or {})} was passed over: {result.reason}")
    reason = f"no candidate passes: {vetoes[0]}"
    if len(vetoes) == 2:
        reason += "; so was the other"
    elif len(vetoes) > 2:
        reason += f"; so were the other {len(vetoes) - 1}"
    return Proposal(None, reason, remarks=tuple(vetoes))


def apply_revisers_batch(
    revisers: Sequence[Reviser], call_reviser: Callable[[Reviser, Table], Floats | None], proposed: Table
) -> Bools:
    """Revise many solutions in place with `revise_many`.

    Args:
        revisers: The revisers, in order.
        call_reviser: Calls one reviser's `revise_many` on some rows.
        proposed: A row for each query, with its problem and its proposed solution.

    Returns:
        The mask of the rows that are final. The others need `apply_revisers`.

    Example:
        >>> def call_reviser(reviser, rows):
        ...     return reviser.bind(engine.cases).revise_many(rows)
        >>> revisers = [Reviser.model_validate({"require": "solution.band == 'high'"})]
        >>> apply_revisers_batch(revisers, call_reviser, engine.cases.table.take(np.array([0, 5])))
        array([False,  True])
    """
    slots = get_solution_slots(proposed.schema)
    if not revisers:
        return get_solved_mask(proposed)
    for attribute in proposed.schema.solution:
        proposed.cells[:, attribute.slot] = round_cells(attribute, proposed.cells[:, attribute.slot])
    is_final = np.asarray(~np.isnan(proposed.cells[:, slots]).any(axis=1))  # for `revise_many`, NaN is not a blank
    revalidators = [reviser for reviser in revisers[:-1] if reviser.insists]
    for index, reviser in enumerate([*revisers, *revalidators]):
        rows = slice(None) if is_final.all() else np.flatnonzero(is_final)
        cells = call_reviser(reviser, proposed.take(rows))
        if cells is None:
            return np.zeros(len(is_final), bool)
        if index < len(revisers):  # revalidation must not change a solution
            proposed.cells[rows, slots] = cells
        is_final[rows] = (proposed.cells[rows, slots] == cells).all(axis=1)
    return is_final


def _revise_candidate(
    revisers: Sequence[Reviser],
    call_reviser: Callable[[Reviser, Proposal], Proposal],
    proposal: Proposal,
    schema: Schema,
) -> Proposal:
    """Apply each reviser, and then revalidate with those that set `insists` if the solution has changed since."""
    # Solutions are compared by key, because a later reviser may mutate the same Proposal object.
    accepted_keys = []
    for reviser in revisers:
        proposal = call_reviser(reviser, proposal)
        if proposal.solution is None:
            return proposal
        if reviser.insists:
            accepted_keys.append((reviser, compute_solution_key(schema, proposal.solution)))
    if not accepted_keys:
        return proposal
    final_key = compute_solution_key(schema, proposal.solution or {})
    for reviser, accepted_key in accepted_keys:
        if accepted_key != final_key:
            revalidated = call_reviser(reviser, proposal)
            if revalidated.solution is None:
                return revalidated
            if compute_solution_key(schema, revalidated.solution) != final_key:
                return Proposal.abstain(f"a later repair breaks what {reviser.label} requires")
    return proposal
