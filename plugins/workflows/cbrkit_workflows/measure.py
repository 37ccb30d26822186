"""Retrieve: how much of a sketch a workflow contains."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, NamedTuple

import networkx as nx
import numpy as np
from pydantic import Field

from cbrkit import AttributeType, Measure
from cbrkit.cases import Attribute, CaseBase
from cbrkit.core import Examples, Floats, Ints, Objects
from cbrkit.similarity import Pairwise
from cbrkit_workflows.type import CONCEPTS, SAMPLES, Concepts, WorkflowType
from cbrkit_workflows.workflow import Workflow, get_task

TIE_BREAK_WEIGHT = 1e-9  # among equal scores, prefers the step with the same name, then the same relative position


class StepMatch(NamedTuple):
    case_step: str
    score: float


def match_steps(query: Workflow, case: Workflow, concepts: Concepts) -> dict[str, StepMatch]:
    """Return the optimal one-to-one assignment by query step, without the pairs that score 0.

    A pair's score is the mean over the query step's task and items. An item may be in the case step or a predecessor.
    """
    from scipy.optimize import linear_sum_assignment

    query_steps, case_steps = list(query.steps), list(case.steps)
    scores, tie_breakers = np.zeros((2, len(query_steps), len(case_steps)))
    for column, case_step in enumerate(case_steps):
        earlier_items = (items for step, items in case.steps.items() if case_step in case.after(step))
        available_items = case.steps[case_step].union(*earlier_items)
        for row, (query_step, required_items) in enumerate(query.steps.items()):
            task_score = concepts.score_match(get_task(query_step), get_task(case_step))
            item_scores = [
                max((concepts.score_match(required, item) for item in available_items), default=0.0)
                for required in sorted(required_items)
            ]
            scores[row, column] = (task_score + sum(item_scores)) / (1 + len(item_scores))
            position_difference = abs(row / len(query_steps) - column / len(case_steps))
            tie_breakers[row, column] = (query_step == case_step) - position_difference
    rows, columns = linear_sum_assignment(scores + TIE_BREAK_WEIGHT * tie_breakers, maximize=True)
    return {
        query_steps[row]: StepMatch(case_steps[column], scores.item(row, column))
        for row, column in zip(rows, columns, strict=True)
        if scores[row, column] > 0
    }


class WorkflowMeasure(Measure):
    """How well the case's steps match the query's steps and their order. Additional steps are not penalised.

    Example:
        >>> WorkflowMeasure().similarity(Workflow.parse("serve > chop"), Workflow.parse("chop > fry > serve"))
        0.75
    """

    name: ClassVar[str] = "workflow"
    examples: ClassVar[Examples] = ({"type": {"type": "workflow", "concepts": CONCEPTS}, "samples": SAMPLES},)

    order: float = Field(0.25, ge=0, le=1, description="The weight of the query's links in the similarity.")

    def check(self, type: AttributeType) -> None:
        if type.name not in ("workflow", "graph"):
            raise ValueError(f"{self.label} compares attributes of the type workflow or graph, not {type.name}")

    def bind(self, attribute: Attribute, cases: CaseBase) -> Pairwise:
        if not isinstance(attribute.type, WorkflowType):
            return Pairwise(self.similarity)
        concepts = attribute.type.taxonomy
        return Pairwise(partial(self.similarity, concepts=concepts), ceiling=UpperBound(concepts, self.order))

    def similarity(
        self, query: Workflow | nx.DiGraph, case: Workflow | nx.DiGraph, concepts: Concepts | None = None
    ) -> float:
        query_workflow = query if isinstance(query, Workflow) else Workflow.from_graph(query)
        case_workflow = case if isinstance(case, Workflow) else Workflow.from_graph(case)
        matches = match_steps(query_workflow, case_workflow, concepts or Concepts(None))
        step_score = sum(match.score for match in matches.values()) / len(query_workflow.steps)
        if not query_workflow.links:
            return step_score
        preserved_link_count = sum(
            matches[second].case_step in case_workflow.after(matches[first].case_step)
            for first, second in query_workflow.links
            if first in matches and second in matches
        )
        return step_score + self.order * (preserved_link_count / len(query_workflow.links) - step_score)


class _NameIndex(NamedTuple):
    """The tasks and items of workflow i are `codes[offsets[i] : offsets[i + 1]]`."""

    code_by_name: dict[str, int]
    codes: Ints
    offsets: Ints


class UpperBound:
    """A vectorised upper bound on the similarity to every stored workflow, so that few need an assignment.

    It gives each task and item its best match anywhere in the case, and assumes that every link is preserved.
    """

    def __init__(self, concepts: Concepts, order_weight: float) -> None:
        self._concepts = concepts
        self._order_weight = order_weight
        self._index = _NameIndex({}, np.empty(0, int), np.zeros(1, int))

    def __call__(self, queries: Objects, stored_workflows: Sequence[Workflow]) -> Floats:
        index = self._update_index(stored_workflows)

        def compute_best_scores(required: str) -> Floats:
            scores = np.array([self._concepts.score_match(required, name) for name in index.code_by_name])
            return np.maximum.reduceat(scores[index.codes], index.offsets[:-1])[: len(stored_workflows)]

        bounds = np.zeros((len(queries), len(stored_workflows)))
        if not len(stored_workflows):
            return bounds
        for query_bounds, query in zip(bounds, queries, strict=True):
            for step, items in query.steps.items():
                names = [get_task(step), *items]
                query_bounds += sum(map(compute_best_scores, names)) / len(names) / len(query.steps)
            if query.links:
                query_bounds += self._order_weight * (1 - query_bounds)
        return np.minimum(bounds + TIE_BREAK_WEIGHT, 1)

    def _update_index(self, stored_workflows: Sequence[Workflow]) -> _NameIndex:
        """Stored values are append-only. The index is replaced atomically, because threads share it."""
        index = self._index
        if new_workflows := stored_workflows[len(index.offsets) - 1 :]:
            code_by_name = dict(index.code_by_name)
            new_codes = []
            for workflow in new_workflows:
                names = {*map(get_task, workflow.steps), *workflow.items}
                new_codes.append([code_by_name.setdefault(name, len(code_by_name)) for name in names])
            offsets = np.append(index.offsets, index.offsets[-1] + np.cumsum([len(codes) for codes in new_codes]))
            self._index = index = _NameIndex(code_by_name, np.concatenate([index.codes, *new_codes]), offsets)
        return index
