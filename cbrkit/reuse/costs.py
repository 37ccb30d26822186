"""The `costs` option: answer with the class of least expected cost instead of the winner of the vote."""

import difflib
from collections.abc import Hashable, Mapping
from dataclasses import replace
from itertools import chain
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from cbrkit.cases import Attribute, Schema, Table
from cbrkit.core import Floats, unknown
from cbrkit.retrieve import Neighbours
from cbrkit.reuse.adjustment import format_number, format_value
from cbrkit.reuse.confidence import BatchConfidence, decode_label
from cbrkit.reuse.reuser import Proposal, Reuser
from cbrkit.reuse.suggestions import runners_up

type Label = bool | int | str
type CostMatrix = dict[tuple[Hashable, Hashable], float]
"""(true class, answer) -> cost, for the pairs that the config lists."""

MAX_DESCRIBED_ANSWERS = 4
MAX_DESCRIBED_TERMS = 4
MIN_COMPLETE_CASE_COUNT = 100  # with fewer cases, a class that `costs` names may not have occurred yet
TIE_BREAK_WEIGHT = 1e-12  # equal costs go to the more probable class


class CostSensitive(Reuser):
    """A base class for reusers whose classes are chosen by expected cost if `costs` is set.

    Example:
        >>> config = {"problem": {"area": "number"}, "solution": {"band": "category"}}
        >>> cases = {"area": [40, 45, 50, 90], "band": ["low", "low", "low", "high"]}
        >>> reuse = {"use": "vote", "costs": {"high": {"low": 100}}}
        >>> cbrkit.load(config | {"reuse": reuse}, cases=cases).solve({"area": 60}).solution
        {'band': 'high'}
    """

    costs: dict[Label, dict[Label, Annotated[float, Field(allow_inf_nan=False)]]] | None = Field(
        None,
        description="True class -> answer -> cost, for the first categorical attribute. Any other error costs 1. "
        "The answer is the class of least expected cost under the calibrated probabilities.",
    )

    @property
    def needs_confidence(self) -> bool:
        return bool(self.costs)

    def check(self, schema: Schema) -> None:
        super().check(schema)
        if not self.costs:
            return
        if all(attribute.numeric for attribute in schema.solution):
            raise ValueError("`costs` needs a categorical solution")
        for label in chain(self.costs, *self.costs.values()):
            try:
                get_cost_attribute(schema).type.parse(label)
            except ValueError as error:
                raise ValueError(f"costs: {error}") from None

    def decide(self, proposal: Proposal, neighbours: Neighbours) -> Proposal:
        assert proposal.confidence is not None
        assert proposal.solution is not None
        table = neighbours.cases.table
        attribute = get_cost_attribute(table.schema)
        matrix = self.resolve_costs(table)
        probabilities = proposal.confidence.probabilities[attribute.name]
        if len(table.schema.solution) == 1:
            solutions: dict[Hashable, Any] = {label: {attribute.name: label} for label in probabilities}
        else:  # the other attributes must come from voters of the chosen class
            solutions = {}
            for candidate in chain([proposal], runners_up(proposal, neighbours)):
                solutions.setdefault((candidate.solution or {})[attribute.name], candidate.solution)
        columns = {label: np.array([probability]) for label, probability in probabilities.items()}
        costs = {
            label: cost.item() for label, cost in compute_expected_costs(matrix, columns).items() if label in solutions
        }
        ranking = sorted(costs, key=lambda label: costs[label] - TIE_BREAK_WEIGHT * probabilities[label])
        remarks = [
            f"Expected cost of answering {format_value(label)}: {_describe_sum(matrix, probabilities, label)} = "
            f"{format_number(float(f'{costs[label]:.4g}'))}{'.' if rank else ', the least.'}"
            for rank, label in enumerate(ranking[:MAX_DESCRIBED_ANSWERS])
        ]
        return replace(
            proposal,
            solution=solutions[ranking[0]],
            tied=False,
            expected_costs={label: costs[label] for label in ranking},
            remarks=(*proposal.remarks, *remarks),
        )

    def decide_many(self, queries: Table, neighbours: Neighbours, confidence: BatchConfidence) -> Floats | None:
        attribute, *other_attributes = queries.schema.solution
        if other_attributes:
            return None
        probabilities = confidence.probabilities[attribute.name]
        matrix = probabilities.to_array().T
        columns = dict(zip(probabilities.classes, matrix, strict=True))
        costs = np.array([*compute_expected_costs(self.resolve_costs(neighbours.cases.table), columns).values()])
        choices = np.where(matrix > 0, costs - TIE_BREAK_WEIGHT * matrix, np.inf).argmin(axis=0)
        codes = np.array([queries.encode(attribute, label) for label in probabilities.classes])
        return np.where(np.isnan(matrix[0]), np.nan, codes[choices])[:, None]

    def resolve_costs(self, table: Table) -> CostMatrix:
        """Spell the classes of `costs` as the cases do.

        Args:
            table: The table of the cases.

        Returns:
            The cost of each listed (true class, answer) pair.

        Raises:
            ValueError: No case has one of the classes, and it resembles another or there are many cases.
        """
        attribute = get_cost_attribute(table.schema)
        return {
            (_resolve_label(table, attribute, true_label), _resolve_label(table, attribute, answer)): cost
            for true_label, costs_by_answer in (self.costs or {}).items()
            for answer, cost in costs_by_answer.items()
        }


def get_cost_attribute(schema: Schema) -> Attribute:
    return next(attribute for attribute in schema.solution if not attribute.numeric)


def compute_expected_costs(matrix: CostMatrix, probabilities: Mapping[Hashable, Floats]) -> dict[Hashable, Floats]:
    """Return the expected cost of answering each class."""
    costs = {label: 1 - column for label, column in probabilities.items()}
    for (true_label, answer), cost in matrix.items():
        if true_label in probabilities and answer in costs:
            costs[answer] += probabilities[true_label] * (cost - (true_label != answer))
    return costs


def _resolve_label(table: Table, attribute: Attribute, label: Label) -> Hashable:
    vocabulary, value = table.vocabularies[attribute.slot], attribute.type.parse(label)
    if (code := vocabulary.find_code(value)) is not None:
        return decode_label(table, attribute, code)
    known_labels = list(map(str, vocabulary.values))
    if len(table) >= MIN_COMPLETE_CASE_COUNT or difflib.get_close_matches(str(label), known_labels):
        raise ValueError(f"costs: {unknown(attribute.name, label, known_labels)}")
    return label


def _describe_sum(matrix: CostMatrix, probabilities: Mapping[Hashable, float], answer: Hashable) -> str:
    terms = [
        (probability, cost, label)
        for label, probability in probabilities.items()
        if (cost := matrix.get((label, answer), float(label != answer)))
    ]
    terms.sort(key=lambda term: -abs(term[0] * term[1]))
    texts = [
        f"{probability:.4g} × {format_number(cost)} (if it is {format_value(label)})"
        for probability, cost, label in terms[:MAX_DESCRIBED_TERMS]
    ]
    if other_terms := terms[MAX_DESCRIBED_TERMS:]:
        texts.append(f"{sum(probability * cost for probability, cost, _ in other_terms):.4g} (other classes)")
    return " + ".join(texts) or "0"
