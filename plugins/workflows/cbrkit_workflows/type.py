"""The attribute type. It also holds the domain's concept hierarchy, which the other plugins read."""

from functools import cached_property, lru_cache
from typing import Any, ClassVar, Literal, NamedTuple, Self

import networkx as nx
from pydantic import Field, model_validator

from cbrkit import AttributeType
from cbrkit.cases import Attribute, Schema
from cbrkit.core import Examples, fold, quote
from cbrkit.similarity import Hierarchy
from cbrkit_workflows.workflow import Workflow

CONCEPTS = {"meat": ["beef", "chicken"], "starch": ["rice", "pasta"], "heat": ["boil", "fry"]}
SAMPLES = [
    "boil(pasta) > mix > serve; fry(beef) > mix",
    "boil(rice) > fry(chicken) > serve",
    "chop(tomato) > mix(chicken) > serve",
    "fry(beef) > boil(rice) > fry#2 > serve",
    "serve(bread)",
    "boil(pasta) > serve",
]
EXAMPLE_CONFIG = {
    "problem": {"sketch": {"type": "workflow", "concepts": CONCEPTS}},
    "solution": {"plan": {"type": "workflow", "concepts": CONCEPTS}},
    "reuse": "nearest",
    "cases": [{"sketch": text, "plan": text} for text in SAMPLES],
}


class _Comparison(NamedTuple):
    similarity: float
    first_subsumes_second: bool


@lru_cache(2**16)
def _compare_concepts(hierarchy: Hierarchy | None, first: str, second: str) -> _Comparison:
    if fold(first) == fold(second):
        return _Comparison(1.0, True)
    if hierarchy is None or (ancestor := hierarchy.common_ancestor(first, second)) is None:
        return _Comparison(0.0, False)
    similarity = 2 * hierarchy.depth(ancestor) / (hierarchy.depth(first) + hierarchy.depth(second))
    return _Comparison(similarity, fold(ancestor) == fold(first))


class Concepts:
    """The hierarchy of items and tasks.

    Args:
        tree: Nested mappings and lists of names, or None for no hierarchy.

    Example:
        >>> Concepts({"meat": ["beef", "pork"]}).score_match("meat", "beef")
        1.0
    """

    def __init__(self, tree: object) -> None:
        self._hierarchy = Hierarchy.of(tree) if tree else None

    def compute_similarity(self, first: str, second: str) -> float:
        """Return the Wu-Palmer similarity: 1 for equal concepts, 0 without a common ancestor."""
        return _compare_concepts(self._hierarchy, first, second).similarity

    def is_a(self, name: str, concept: str) -> bool:
        """Return whether `name` is `concept` or one of its descendants."""
        return _compare_concepts(self._hierarchy, concept, name).first_subsumes_second

    def score_match(self, required: str, candidate: str) -> float:
        """Return 1 if `required` subsumes `candidate`, and otherwise their similarity."""
        comparison = _compare_concepts(self._hierarchy, required, candidate)
        return 1.0 if comparison.first_subsumes_second else comparison.similarity

    def get_leaves(self, concept: str) -> list[str]:
        """Return the leaves under `concept`, or the concept itself if there are none."""
        leaves = self._hierarchy.leaves(concept) if self._hierarchy else []
        return [fold(leaf) for leaf in leaves or [concept]]

    def get_related_leaves(self, name: str) -> list[str]:
        """Return the leaves that share an ancestor with `name`, the most similar first."""
        ancestors = self._hierarchy.ancestors(name) if self._hierarchy else []
        leaves = dict.fromkeys(leaf for ancestor in ancestors for leaf in self.get_leaves(ancestor))
        return sorted(leaves, key=lambda leaf: -self.compute_similarity(name, leaf))


class WorkflowType(AttributeType):
    """A process graph, written as chains of steps: `boil(pasta) > mix > serve; fry(beef) > mix`."""

    name: ClassVar[str] = "workflow"
    default_measure: ClassVar[str] = "workflow"
    examples: ClassVar[Examples] = ({"concepts": CONCEPTS, "samples": SAMPLES},)

    concepts: Any = Field(None, description="The hierarchy of items and tasks, as nested mappings and lists.")

    @cached_property
    def taxonomy(self) -> Concepts:
        """The parsed `concepts`."""
        return Concepts(self.concepts)

    @model_validator(mode="after")
    def _validate_concepts(self) -> Self:
        Concepts(self.concepts)
        return self

    def parse(self, given: object) -> Workflow:
        if isinstance(given, Workflow):
            return given
        if isinstance(given, nx.Graph):
            return Workflow.from_graph(given)
        chains = given if isinstance(given, list | tuple) else [given]
        if not all(isinstance(chain, str) for chain in chains):
            raise ValueError(f"{quote(given)} is not a workflow; give text, a list of chains or a networkx DiGraph")
        return Workflow.parse("\n".join(map(str, chains)))

    def plain(self, value: Workflow) -> str:
        return str(value)


def find_workflow_attribute(
    schema: Schema, role: Literal["problem", "solution"], name: str | None
) -> tuple[Attribute, Concepts]:
    """Return a workflow attribute and its concepts. `name` may be None if the role has exactly one."""
    attributes = [attribute for attribute in getattr(schema, role) if isinstance(attribute.type, WorkflowType)]
    if name is None and len(attributes) != 1:
        raise ValueError(f"the {role} has {len(attributes)} attributes of the type workflow; expected one, or a name")
    attribute = attributes[0] if name is None else schema.find(name, attributes)
    assert isinstance(attribute.type, WorkflowType)
    return attribute, attribute.type.taxonomy
