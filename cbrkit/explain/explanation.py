"""The explanation of an answer: the voters, their shares, and each attribute's part in each distance."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cbrkit.cases import Schema
from cbrkit.core import ZERO
from cbrkit.explain.serialization import serialize_answer, serialize_values
from cbrkit.explain.tables import build_comparison_table
from cbrkit.explain.text import (
    Block,
    RichText,
    format_label,
    format_number,
    format_percent,
    format_solution,
)
from cbrkit.explain.ties import Tie, find_tie
from cbrkit.retrieve import Match, Matches
from cbrkit.reuse import Adaptation, Proposal
from cbrkit.reuse.confidence import Probabilities

MAX_LISTED_ITEMS = 10
MAX_LISTED_VOTES = 4


@dataclass(frozen=True)
class Voter:
    """A retrieved case and its contribution to the answer.

    Example:
        >>> engine.solve({"area": 60}).explain().voters[0].parts
        {'area': 0.0625}
    """

    match: Match
    share: float | None
    """Its share of the solution. None if the engine abstains, or the reuser reports no support."""
    _proposal: Proposal = field(repr=False, compare=False)
    _index: int = field(repr=False)

    @cached_property
    def adaptation(self) -> Adaptation | None:
        """Its adapted solution and the adjustments that produced it. None if the reuser adapts nothing."""
        return self._proposal.adaptations[self._index] if self._proposal.adaptations else None

    @property
    def parts(self) -> dict[str, float]:
        """Each compared attribute's part in the distance. The parts sum to the distance."""
        return self.match.parts


class Explanation(RichText):
    """The explanation of an answer. It is a string, with its data as attributes.

    Example:
        >>> explanation = engine.solve({"area": 60}).explain()
        >>> explanation.splitlines()[0]
        'Answer: band = low'
        >>> [voter.match.case.id for voter in explanation.voters]
        ['2', '3', '1']
    """

    query: Mapping[str, Any]
    proposal: Proposal
    probabilities: Probabilities
    """The calibrated probabilities, as in `Answer.to_json`."""
    voters: Sequence[Voter]
    """The k nearest voters. Those that tie for rank k are represented in proportion to their solutions."""
    tie: Tie | None
    """The cases that tie for rank k, if not all of them are in `voters`."""
    others: int
    """The number of further cases that voted because they tie for rank k."""
    others_share: float
    """The total share of those further cases."""
    notices: Sequence[str]
    _matches: Matches

    @classmethod
    def of(
        cls, proposal: Proposal, matches: Matches, k: int, notices: Sequence[str], probabilities: Probabilities
    ) -> Explanation:
        """Explain a proposal. `Answer.explain` calls this.

        Args:
            proposal: The outcome of reuse and revise, with each voter's support.
            matches: The voters, nearest first.
            k: The number of voters to list.
            notices: Warnings to append.
            probabilities: The calibrated probabilities of the classes.

        Returns:
            The explanation.
        """
        support = proposal.support
        tie = find_tie(matches.neighbours, support, k)
        entries = tie.listed_entries if tie else list(range(len(matches)))
        voters = [
            Voter(matches[entry], None if support is None else support.item(entry), proposal, entry)
            for entry in entries
        ]
        blocks = [
            list(_describe_proposal(proposal, probabilities, matches.neighbours.cases.schema)),
            *_describe_voters(proposal, matches, voters, tie),
            [f"Note: {notice}" for notice in notices],
        ]
        return cls._from_blocks(
            blocks,
            query=dict(matches.query),
            proposal=proposal,
            probabilities=probabilities,
            voters=voters,
            tie=tie,
            others=len(matches) - len(voters),
            others_share=0.0 if support is None else float(np.delete(support, entries).sum()),
            notices=notices,
            _matches=matches,
        )

    def to_json(self) -> dict[str, Any]:
        """Return `Answer.to_json`, with each match's `parts`, any adjustments, and the text as `explanation`."""
        schema = self._matches.neighbours.cases.schema
        record = serialize_answer(self.proposal, self._matches, len(self.voters), self.notices, self.probabilities)
        for match, voter in zip(record["matches"], self.voters, strict=True):
            match["parts"] = voter.parts
            if adaptation := voter.adaptation:
                match["adapted"] = serialize_values(schema, adaptation.solution)
                match["adjustments"] = [
                    {"attribute": step.attribute, "cause": step.cause, "amount": step.amount, "text": str(step)}
                    for step in adaptation.adjustments
                ]
        return record | {"explanation": str(self)}


def _describe_proposal(proposal: Proposal, probabilities: Probabilities, schema: Schema) -> Iterator[str]:
    if proposal.solution is None:
        yield f"No answer: {proposal.reason}"
    else:
        yield f"Answer: {format_solution(schema, proposal.solution)}"
    for name, probability_by_class in probabilities.items():
        yield f"  Probability of {name}: {_format_shares(probability_by_class)}"
    if proposal.alternatives:
        for rank, suggestion in enumerate(itertools.islice(proposal.alternatives, MAX_LISTED_ITEMS), 1):
            solution = format_solution(schema, suggestion.solution)
            yield f"  Suggestion {rank}, with {format_percent(suggestion.share)}: {solution}"
    else:
        for name, shares in proposal.votes.items():
            yield f"  The vote on {name}: {_format_shares(shares)}"
    if proposal.tied:
        yield "  The vote is tied, so the first of the tied cases decides."
    for name, spread in proposal.spread.items():
        if spread and schema.by_name[name].type.python_type in (int, float):
            rounded_spread = format_number(float(f"{spread:.3g}"))
            yield f"  The cases' {name} varies by ±{rounded_spread} (weighted standard deviation)."
    yield from (f"  {remark}" for remark in proposal.remarks)


def _format_shares(shares: Mapping[Any, float]) -> str:
    listed_items = itertools.islice(shares.items(), MAX_LISTED_VOTES)
    text = ", ".join(f"{format_label(label)} {format_percent(share)}" for label, share in listed_items)
    return f"{text}, and others" if len(shares) > MAX_LISTED_VOTES else text


def _describe_voters(proposal: Proposal, matches: Matches, voters: Sequence[Voter], tie: Tie | None) -> Iterator[Block]:
    if not voters:
        return
    count = len(matches)
    support = proposal.support
    ranks = {entry: rank for rank, entry in enumerate(tie.representatives, 1)} if tie else {}
    voters_by_share = sorted(
        voters[1:], key=lambda voter: (-round(abs(voter.share or 0), 9), ranks.get(voter._index, 0))
    )
    listed_voters = sorted([voters[0], *voters_by_share[: MAX_LISTED_ITEMS - 1]], key=lambda voter: voter._index)
    subject = "nearest case" if count == 1 else f"{count:,} nearest cases"
    yield [f"The {subject}:" if support is None or proposal.solution is None else f"It comes from the {subject}:"]
    share_row = ["share of the answer", *(format_percent(voter.share or 0) for voter in listed_voters)]
    extra_rows = [] if support is None else [share_row]
    yield build_comparison_table(matches, [voter.match for voter in listed_voters], extra_rows)
    schema = matches.neighbours.cases.schema
    yield [line for voter in listed_voters for line in _describe_adaptation(schema, voter)]
    if omitted_count := count - len(listed_voters):
        share_text = ""
        if support is not None:
            omitted_share = float(np.delete(support, [voter._index for voter in listed_voters]).sum())
            share_text = f", with {format_percent(omitted_share)} of the answer"
        noun = "case" if omitted_count == 1 else "cases"
        yield [f"Not shown: {omitted_count:,} more {noun}{share_text}."]
    if tie:
        yield [f"The tie for the last place has {tie}."]
    is_inexact = matches.neighbours.distances > ZERO
    if support is not None and is_inexact.any() and not is_inexact[0] and not support[is_inexact].any():
        yield ["An exact match outweighs every other case."]


def _describe_adaptation(schema: Schema, voter: Voter) -> Iterator[str]:
    if voter.adaptation is None or not voter.adaptation.adjustments:
        return
    adjustments = voter.adaptation.adjustments
    solution = format_solution(schema, voter.adaptation.solution)
    yield f"Case {voter.match.case.id} is adapted to the query, and counts as {solution}:"
    yield from (f"  {adjustment}" for adjustment in adjustments[:MAX_LISTED_ITEMS])
    if len(adjustments) > MAX_LISTED_ITEMS:
        yield f"  and {len(adjustments) - MAX_LISTED_ITEMS} more adjustments"
