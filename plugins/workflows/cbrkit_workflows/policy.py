"""Retain: stores a new workflow as both the problem and the solution."""

from dataclasses import replace
from typing import ClassVar

from pydantic import Field

from cbrkit import Case, Decision, Policy
from cbrkit.cases import CaseBase, Schema
from cbrkit.core import Examples, reach
from cbrkit.retain import Attempt
from cbrkit.retrieve import Form, Request
from cbrkit_workflows.measure import WorkflowMeasure
from cbrkit_workflows.type import EXAMPLE_CONFIG, find_workflow_attribute


class NewWorkflow(Policy):
    """Retains a plan unless one of its k nearest cases has an equivalent plan.

    The complete plan replaces the sketch in the stored problem, so that any part of it retrieves the case.
    """

    name: ClassVar[str] = "new_workflow"
    examples: ClassVar[Examples] = ({"config": EXAMPLE_CONFIG},)

    sketch: str | None = Field(None, description="The problem's workflow attribute, if it has several.")
    plan: str | None = Field(None, description="The solution's workflow attribute, if it has several.")
    similarity: float = Field(
        1, gt=0, le=1, description="The minimum similarity, in both directions, of equivalent plans."
    )

    def check(self, schema: Schema) -> None:
        find_workflow_attribute(schema, "problem", self.sketch)
        find_workflow_attribute(schema, "solution", self.plan)

    def decide(self, case: Case, answer: Attempt, cases: CaseBase) -> Decision:
        schema = cases.schema
        sketch, _ = find_workflow_attribute(schema, "problem", self.sketch)
        plan, concepts = find_workflow_attribute(schema, "solution", self.plan)
        new_plan = schema.read(case.solution)[plan.name]
        query = cases.table.query({sketch.name: new_plan})
        (candidates,) = answer.search.nearest(query.table, Request(answer.k, Form.VOTERS))
        neighbours = candidates.settled(Form.VOTERS)
        measure = WorkflowMeasure()
        for id, stored_plan in zip(neighbours.ids, neighbours.values(plan.name), strict=True):
            similarity = min(
                measure.similarity(new_plan, stored_plan, concepts), measure.similarity(stored_plan, new_plan, concepts)
            )
            if reach(similarity) >= self.similarity:
                return Decision(reason=f"case {id} has much the same {plan.name}")
        problem = schema.present("problem", schema.read(case.problem) | {sketch.name: new_plan})
        return Decision(add=[replace(case, problem=problem)], reason=f"the {plan.name} is new")
