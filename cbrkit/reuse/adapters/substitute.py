"""An adapter that replaces the items that a query excludes with their most similar concepts in a taxonomy."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from cbrkit.cases import Attribute, CaseBase, Column, Query, Schema, Series, Set, Table
from cbrkit.core import Examples, Floats, reach
from cbrkit.retrieve import Neighbours
from cbrkit.reuse.adapter import Adapter
from cbrkit.reuse.adjustment import Adjustment, format_value
from cbrkit.reuse.solutions import AttributeValues, encode_combinations
from cbrkit.similarity import Pairwise
from cbrkit.similarity.measures.taxonomy import Taxonomy

type Labels = str | frozenset[str] | Sequence[str] | None
"""The value of a label, set or sequence attribute."""


class SubstitutionAttributes(NamedTuple):
    """The attributes that the options `attribute`, `avoid` and `available` name."""

    target: Attribute
    avoid: Attribute | None
    available: Attribute | None


class Violation(NamedTuple):
    """The problem attribute that excludes an item, and a description of why."""

    cause: str
    reason: str


class Substitute(Adapter):
    """Replaces a label, or a set's or sequence's items, by the most similar concept that the query allows.

    If an item has no allowed substitute, its solution is vetoed and the next candidate is tried.
    """

    name: ClassVar[str] = "substitute"
    examples: ClassVar[Examples] = (
        {
            "taxonomy": {"tree": {"meat": ["beef", "pork", "lamb"], "starch": ["rice", "pasta"]}},
            "avoid": "without",
            "config": {
                "problem": {"guests": "integer", "without": "category"},
                "solution": {"main": "category"},
                "cases": [
                    {"guests": guests, "without": without, "main": main}
                    for guests, (without, main) in enumerate(
                        [("beef", "pork"), ("pork", "beef"), ("rice", "pasta"), ("pasta", "rice"), ("lamb", "beef")] * 2
                    )
                ],
            },
        },
    )

    taxonomy: Taxonomy = Field(description="The concepts: the options of the measure `taxonomy`, such as `tree`.")
    attribute: str | None = Field(None, description="What to change. Needed if the solution has several attributes.")
    avoid: str | None = Field(
        None, description="A problem attribute with the concepts to exclude, and their descendants."
    )
    available: str | None = Field(None, description="A problem attribute with all that may be used, if it is given.")
    min_similarity: float = Field(0, ge=0, le=1, description="How similar a substitute must be; always above 0.")

    @model_validator(mode="after")
    def _require_restriction(self) -> Self:
        if self.avoid is None and self.available is None:
            raise ValueError("substitute needs `avoid`, `available` or both")
        return self

    def check(self, schema: Schema) -> None:
        self.taxonomy.check(_get_item_attribute(self.resolve_attributes(schema).target).type)

    def resolve_attributes(self, schema: Schema) -> SubstitutionAttributes:
        inputs = list(filter(_has_label_items, schema.problem))
        targets = list(filter(_has_label_items, schema.solution))
        if self.attribute is None and len(targets) != 1:
            raise ValueError(f"the solution has {len(targets)} labels or sets; one is needed, named by `attribute`")
        return SubstitutionAttributes(
            avoid=None if self.avoid is None else schema.find(self.avoid, inputs),
            available=None if self.available is None else schema.find(self.available, inputs),
            target=targets[0] if self.attribute is None else schema.find(self.attribute, targets),
        )

    def bind(self, cases: CaseBase) -> BoundSubstitute:
        return BoundSubstitute(self, cases)


class BoundSubstitute:
    def __init__(self, options: Substitute, cases: CaseBase) -> None:
        self.attributes = options.resolve_attributes(cases.schema)
        item_attribute = _get_item_attribute(self.attributes.target)
        comparer = options.taxonomy.bind(item_attribute, cases)
        assert isinstance(comparer, Pairwise)
        self._compute_similarity = comparer.similarity
        self._compute_key = item_attribute.type.comparison_type.key
        self._hierarchy = options.taxonomy.hierarchy(item_attribute.type)
        self._min_similarity = options.min_similarity
        declared_keys = set(map(self._compute_key, item_attribute.type.declared()))
        self._leaves = [
            name
            for node, name in enumerate(self._hierarchy.names)
            if len(self._hierarchy.steps(node, up=False)) == 1
            and (not declared_keys or self._compute_key(name) in declared_keys)
        ]
        self._substitutes_by_item: dict[str, list[str]] = {}

    def adapt(self, query: Query, case: AttributeValues, solution: AttributeValues) -> Iterator[Adjustment]:
        target, avoid, available = self.attributes
        avoided_labels = query.get(avoid.name) if avoid else None
        available_labels = query.get(available.name) if available else None
        return self._substitute_items(solution[target.name], avoided_labels, available_labels)

    def adapt_many(self, queries: Table, neighbours: Neighbours, solutions: Mapping[str, Column]) -> dict[str, Floats]:
        """Substitute once for each distinct combination of a solution and a query's restrictions."""
        target, avoid, available = self.attributes
        column = solutions[target.name]
        restrictions = [queries.cells[neighbours.owners, source.slot] for source in (avoid, available) if source]
        combinations = encode_combinations([column.cells, *restrictions])
        _, first_entries, inverse = np.unique(combinations, return_index=True, return_inverse=True)
        cells = column.cells[first_entries]
        for index, query_row in enumerate(neighbours.owners[first_entries].tolist()):
            labels = column.table.decode(target, cells[index])
            avoided_labels = decode_labels(queries, query_row, avoid)
            available_labels = decode_labels(queries, query_row, available)
            if adjustments := list(self._substitute_items(labels, avoided_labels, available_labels)):
                cells[index] = queries.encode(target, adjustments[-1].value)
        return {target.name: cells[inverse]}

    def find_violation(self, labels: Labels, avoided_labels: Labels, available_labels: Labels) -> Violation | None:
        """Return why the query excludes the first excluded item of `labels`, or None if it allows all."""
        _, avoid, available = self.attributes
        for item in _list_items(labels):
            if avoid and self._is_subsumed(item, avoided_labels):
                return Violation(avoid.name, f"{avoid.name} rules out {format_value(item)}")
            # An item outside the taxonomy, such as salt, is always available.
            is_restricted = available_labels is not None and item in self._hierarchy
            if available and is_restricted and not self._is_subsumed(item, available_labels):
                return Violation(available.name, f"{available.name} lacks {format_value(item)}")
        return None

    def _substitute_items(
        self, labels: Labels, avoided_labels: Labels, available_labels: Labels
    ) -> Iterator[Adjustment]:
        """Yield an adjustment for each replaced item. Its value includes the earlier replacements."""
        target = self.attributes.target
        items = list(_list_items(labels))
        for item in dict.fromkeys(items):
            violation = self.find_violation(item, avoided_labels, available_labels)
            if violation is None:
                continue
            for substitute in self._rank_substitutes(item):
                if self.find_violation(substitute, avoided_labels, available_labels) is None:
                    items = [substitute if other == item else other for other in items]
                    value = target.type.parse(substitute if isinstance(labels, str) else items)
                    reason = f"{violation.reason}, and {format_value(substitute)} is nearest to it"
                    yield Adjustment(target.name, reason, value=value, cause=violation.cause)
                    break

    def _rank_substitutes(self, item: str) -> list[str]:
        """Return the sufficiently similar leaves, the most similar first, and in taxonomy order on a tie."""
        if item not in self._substitutes_by_item:
            similarities = {leaf: self._compute_similarity(item, leaf) for leaf in self._leaves}
            leaves = [
                leaf
                for leaf, similarity in similarities.items()
                if similarity > 0 and reach(similarity) >= self._min_similarity
            ]
            self._substitutes_by_item[item] = sorted(leaves, key=lambda leaf: -round(similarities[leaf], 12))
        return self._substitutes_by_item[item]

    def _is_subsumed(self, item: str, concepts: Labels) -> bool:
        """Return whether `item` is one of `concepts`, or a descendant of one."""
        ancestors = self._hierarchy.steps(self._hierarchy.find(item), up=True)
        return any(
            self._compute_key(concept) == self._compute_key(item) or self._hierarchy.find(concept) in ancestors
            for concept in _list_items(concepts)
        )


def decode_labels(table: Table, row: int, attribute: Attribute | None) -> Labels:
    """Return the value of an optional attribute in one row."""
    labels: Labels = table.decode(attribute, table.cells[row, attribute.slot]) if attribute else None
    return labels


def _get_item_attribute(attribute: Attribute) -> Attribute:
    """Return `attribute` with its item type, if it is a collection."""
    item_type = attribute.type.of if isinstance(attribute.type, Set | Series) else attribute.type
    return Attribute(attribute.path, item_type, attribute.role, attribute.slot)


def _has_label_items(attribute: Attribute) -> bool:
    item_attribute = _get_item_attribute(attribute)
    return item_attribute.type.python_type is str and not item_attribute.numeric


def _list_items(labels: Labels) -> Sequence[str]:
    if isinstance(labels, str):
        return [labels]
    if isinstance(labels, frozenset):
        return sorted(labels)
    return labels or ()
