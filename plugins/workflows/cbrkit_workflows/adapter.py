"""Reuse: adapts a stored workflow to the query's sketch."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from pydantic import Field

from cbrkit.cases import Category, Query, Schema, Set
from cbrkit.core import Examples
from cbrkit.reuse import Adapter, Adjustment
from cbrkit_workflows.measure import match_steps
from cbrkit_workflows.type import EXAMPLE_CONFIG, Concepts, find_workflow_attribute
from cbrkit_workflows.workflow import Workflow, get_task


class Rework(Adapter):
    """Adds the items and steps that the query's sketch requires, and removes the items that the query excludes."""

    name: ClassVar[str] = "rework"
    examples: ClassVar[Examples] = ({"config": EXAMPLE_CONFIG},)

    sketch: str | None = Field(None, description="The problem's workflow attribute, if it has several.")
    plan: str | None = Field(None, description="The solution's workflow attribute, if it has several.")
    avoid: str | None = Field(
        None, description="A set or category attribute of the problem with the items or concepts to exclude."
    )
    min_likeness: float = Field(
        0.5, gt=0, le=1, description="The minimum similarity at which one item or task substitutes for another."
    )

    def check(self, schema: Schema) -> None:
        find_workflow_attribute(schema, "problem", self.sketch)
        find_workflow_attribute(schema, "solution", self.plan)
        if self.avoid is not None:
            candidates = [attribute for attribute in schema.problem if isinstance(attribute.type, Set | Category)]
            schema.find(self.avoid, candidates)

    def adapt(self, query: Query, case: Mapping[str, Any], solution: Mapping[str, Any]) -> Iterator[Adjustment]:
        schema = query.table.schema
        sketch, _ = find_workflow_attribute(schema, "problem", self.sketch)
        plan, concepts = find_workflow_attribute(schema, "solution", self.plan)
        avoid_name = None if self.avoid is None else schema.find(self.avoid).name
        avoid_value = query.get(avoid_name or "", ())
        excluded_concepts = [avoid_value] if isinstance(avoid_value, str) else [*map(str, avoid_value)]
        editor = WorkflowEditor(solution[plan.name], concepts, excluded_concepts, self.min_likeness)
        if sketch.name in query:
            for reason in editor.apply_sketch(query[sketch.name]):
                yield Adjustment(plan.name, reason, value=editor.plan, cause=sketch.name)
        for reason in editor.remove_excluded_items():
            yield Adjustment(plan.name, reason, value=editor.plan, cause=avoid_name)


class WorkflowEditor:
    """Edits one workflow. Its generators update `plan` one edit at a time, and yield the reason for each."""

    def __init__(
        self, plan: Workflow, concepts: Concepts, excluded_concepts: Sequence[str], min_similarity: float
    ) -> None:
        self.plan = plan
        self._concepts = concepts
        self._excluded_concepts = excluded_concepts
        self._min_similarity = min_similarity

    def apply_sketch(self, sketch: Workflow) -> Iterator[str]:
        matches = match_steps(_strip_items(sketch), _strip_items(self.plan), self._concepts)
        plan_step_by_sketch_step = {
            step: match.case_step
            for step, match in matches.items()
            if self._concepts.score_match(get_task(step), get_task(match.case_step)) >= self._min_similarity
        }
        for step, required_items in sketch.steps.items():
            if step not in plan_step_by_sketch_step:
                plan_step_by_sketch_step[step] = self._insert_step(step, sketch, plan_step_by_sketch_step)
                yield f"the sketch has a step {plan_step_by_sketch_step[step]}"
            for item in sorted(required_items):
                yield from self._add_item(item, plan_step_by_sketch_step[step], sketch)

    def remove_excluded_items(self) -> Iterator[str]:
        for item in sorted(self.plan.items):
            if not self._is_allowed(item):
                substitutes = (leaf for leaf in self._concepts.get_related_leaves(item) if self._is_similar(item, leaf))
                substitute = next(filter(self._is_allowed, substitutes), None)
                self.plan = self.plan.replace_item(item, substitute)
                effect = f"{substitute} takes its place" if substitute else "it is left out"
                yield f"{item} is ruled out, so {effect}"

    def _is_allowed(self, item: str) -> bool:
        return not any(self._concepts.is_a(item, concept) for concept in self._excluded_concepts)

    def _is_similar(self, first: str, second: str) -> bool:
        return self._concepts.compute_similarity(first, second) >= self._min_similarity

    def _insert_step(self, step: str, sketch: Workflow, plan_steps: Mapping[str, str]) -> str:
        """Insert a step between its predecessors and successors in the sketch, by default before the last step."""
        plan = self.plan
        name = plan.create_step_name(self._concepts.get_leaves(get_task(step))[0])
        predecessors = [plan_steps[other] for other in plan_steps if step in sketch.after(other)]
        successors = [plan_steps[other] for other in plan_steps if other in sketch.after(step)] or list(plan.steps)[-1:]
        links = [(predecessor, name) for predecessor in predecessors]
        for successor in successors:
            creates_cycle = successor in predecessors or not plan.after(successor).isdisjoint(predecessors)
            if not creates_cycle:
                links.append((name, successor))
        self.plan = plan.with_step(name, (), links)
        return name

    def _add_item(self, concept: str, step: str, sketch: Workflow) -> Iterator[str]:
        plan, concepts = self.plan, self._concepts
        new_item = next(filter(self._is_allowed, concepts.get_leaves(concept)), None)
        if new_item is None or any(concepts.is_a(item, concept) for item in plan.items):
            return
        replaceable_items = [
            item for item in sorted(plan.items) if not any(concepts.is_a(item, required) for required in sketch.items)
        ]
        old_item = max(replaceable_items, key=lambda item: concepts.compute_similarity(new_item, item), default=None)
        if old_item is not None and self._is_similar(new_item, old_item):
            self.plan = plan.replace_item(old_item, new_item)
            yield f"the sketch asks for {concept}, so {new_item} takes the place of {old_item}"
        else:
            self.plan = plan.with_step(step, plan.steps[step] | {new_item})
            yield f"the sketch asks for {concept}, so {new_item} is added at {step}"


def _strip_items(workflow: Workflow) -> Workflow:
    return Workflow(dict.fromkeys(workflow.steps, ()), workflow.links)
