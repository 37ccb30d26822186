"""Revise: the tasks that are required or forbidden for an item."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, ClassVar, NamedTuple

from pydantic import Field

from cbrkit import Neighbours, Proposal, Reviser
from cbrkit.cases import Query, Schema
from cbrkit.core import Examples
from cbrkit.revise import repaired
from cbrkit_workflows.type import EXAMPLE_CONFIG, Concepts, find_workflow_attribute
from cbrkit_workflows.workflow import Workflow, get_task

Tasks = Annotated[tuple[str, ...], Field(min_length=1)]


class WorkflowRules(Reviser):
    """Traces each item from the step that adds it to the end. It inserts a required step, or vetoes the plan."""

    name: ClassVar[str] = "workflow_rules"
    examples: ClassVar[Examples] = ({"needs": {"meat": ["fry"]}, "never": {"rice": ["fry"]}, "config": EXAMPLE_CONFIG},)

    plan: str | None = Field(None, description="The solution's workflow attribute, if it has several.")
    needs: dict[str, Tasks] = Field({}, description="Item or concept -> tasks, one of which it must go through.")
    never: dict[str, Tasks] = Field({}, description="Item or concept -> tasks that it must not go through.")

    @property
    def insists(self) -> bool:
        return True

    def check(self, schema: Schema) -> None:
        find_workflow_attribute(schema, "solution", self.plan)

    def revise(self, query: Query, proposal: Proposal, neighbours: Neighbours) -> Proposal:
        schema = neighbours.cases.schema
        attribute, concepts = find_workflow_attribute(schema, "solution", self.plan)
        plan: Workflow = (proposal.solution or {})[attribute.name]
        # This terminates because an inserted step stays on the item's path.
        while violation := self._find_unmet_requirement(plan, concepts):
            step, item, tasks, _ = violation
            new_step = plan.create_step_name(concepts.get_leaves(tasks[0])[0])
            plan = plan.with_step(step, plan.steps[step] - {item}).with_step(new_step, {item}, [(new_step, step)])
            proposal = repaired(proposal, {attribute.name: plan}, f"{item} needs {' or '.join(tasks)}", schema)
        for result in _evaluate_rules(plan, self.never, concepts):
            if result.matching_steps:
                return Proposal.veto(f"{result.item} must not go through {result.matching_steps[0]}")
        return proposal

    def _find_unmet_requirement(self, plan: Workflow, concepts: Concepts) -> _RuleResult | None:
        results = _evaluate_rules(plan, self.needs, concepts)
        return next((result for result in results if not result.matching_steps), None)


class _RuleResult(NamedTuple):
    step: str
    """The step that adds the item."""
    item: str
    tasks: Sequence[str]
    matching_steps: list[str]
    """The steps on the item's path that perform one of the tasks."""


def _evaluate_rules(plan: Workflow, rules: Mapping[str, Sequence[str]], concepts: Concepts) -> Iterator[_RuleResult]:
    for step, items in plan.steps.items():
        path = [step, *sorted(plan.after(step))]
        for item in sorted(items):
            for concept, tasks in rules.items():
                if concepts.is_a(item, concept):
                    matching_steps = [
                        path_step
                        for path_step in path
                        if any(concepts.is_a(get_task(path_step), task) for task in tasks)
                    ]
                    yield _RuleResult(step, item, tasks, matching_steps)
