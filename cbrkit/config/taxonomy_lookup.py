"""Gives filters access to the taxonomies that the measures of a config declare."""

from functools import cached_property

from cbrkit.cases import AttributeType
from cbrkit.cases.types.collections import Collection
from cbrkit.config.attributes import Declaration
from cbrkit.similarity.hierarchy import Hierarchy
from cbrkit.similarity.kernels.item_measure import ItemMeasure
from cbrkit.similarity.measures.taxonomy import Taxonomy


class SubtreeLookup:
    """Maps a concept to itself and its descendants, or to nothing if it is not in the taxonomy."""

    def __init__(self, taxonomy: Taxonomy, concept_type: AttributeType) -> None:
        self._taxonomy = taxonomy
        self._concept_type = concept_type

    @cached_property
    def _hierarchy(self) -> Hierarchy:
        return self._taxonomy.hierarchy(self._concept_type)

    def __call__(self, concept: object) -> list[str]:
        hierarchy = self._hierarchy
        return [hierarchy.names[index] for index in hierarchy.steps(hierarchy.find(concept), up=False)]


def create_subtree_lookup(declaration: Declaration) -> SubtreeLookup | None:
    """Return the lookup for the taxonomy that compares an attribute's values or items, or None if it has none."""
    measure, concept_type = declaration.measure, declaration.type
    if isinstance(measure, ItemMeasure) and isinstance(concept_type, Collection):
        measure, concept_type = measure.measure, concept_type.of
    return SubtreeLookup(measure, concept_type) if isinstance(measure, Taxonomy) and concept_type else None
