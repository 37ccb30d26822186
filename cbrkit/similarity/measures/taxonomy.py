"""Similarity by the positions of two concepts in a taxonomy."""

import difflib
import logging
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from cbrkit.cases import Attribute, AttributeType, CaseBase
from cbrkit.core import Examples, Floats, Ints, Objects, quote, unknown
from cbrkit.core.errors import format_list
from cbrkit.similarity.comparers import Comparer, Pairwise
from cbrkit.similarity.formulas import Numeric
from cbrkit.similarity.hierarchy import Hierarchy
from cbrkit.similarity.kernels.cache import IncrementalArray, StoredValues
from cbrkit.similarity.measure import Measure
from cbrkit.similarity.measures.categorical import UnitInterval

MAX_SUGGESTIONS = 5  # unknown values for which a similar concept name is suggested
MAX_CONCEPTS_FOR_SUGGESTIONS = 5000


class Taxonomy(Measure):
    """Concepts are similar as far as they share an ancestor. A value outside the tree is similar only to itself.

    Example:
        >>> Taxonomy(tree={"car": ["sedan", "coupe"]}).hierarchy().children("car")
        ['sedan', 'coupe']
    """

    name: ClassVar[str] = "taxonomy"
    examples: ClassVar[Examples] = (
        {
            "tree": {"vehicle": {"car": ["sedan", "coupe"], "boat": "yacht"}},
            "type": "category",
            "samples": ["sedan", "coupe", "yacht", "car", "kite"],
        },
    )

    tree: Any = Field(None, description="Nested mappings and lists. A concept may appear under several parents.")
    file: Path | None = Field(None, description="The tree in YAML or JSON, or a table of `parent` and `child`.")
    method: Literal["wu_palmer", "path", "values"] | None = Field(
        None,
        description="`wu_palmer`, the default: 2·depth(ancestor) / (depth(query) + depth(case)), a root at depth 1. "
        "`path`: 1 - edges between them / (2·height). `values`, the default with `values`: the ancestor's value.",
    )
    values: dict[str, UnitInterval] = Field(
        {}, description="Concept -> the least similarity of any two concepts under it."
    )
    inner: Literal["itself", "any", "any_in_query", "any_in_case"] = Field(
        "itself",
        description="What a concept with others under it means: a concept like the rest, or `any` of those, "
        "with which it scores 1; or the latter only in a query, or only in a case.",
    )

    _concepts: object = PrivateAttr(None)

    @field_validator("file", mode="before")
    @classmethod
    def _resolve_file(cls, value: object, info: ValidationInfo) -> object:
        return value and (Path((info.context or {}).get("folder", "")) / str(value)).absolute()

    @model_validator(mode="after")
    def _validate_options(self, info: ValidationInfo) -> Self:
        if (self.tree is None) == (self.file is None) or isinstance(self.tree, str):
            raise ValueError("a taxonomy takes either `tree`, with the concepts, or `file`, with a path")
        if self.method and (self.method == "values") != bool(self.values):
            raise ValueError("`values` and `method: values` go together")
        if self.file and self._concepts is None:
            if (read_tree := (info.context or {}).get("read_tree")) is None:
                raise ValueError("only a config reads `file`; write {use: taxonomy, file: ...} there, or give `tree`")
            self._concepts = read_tree(self.file)
        return self

    def hierarchy(self, type: AttributeType | None = None) -> Hierarchy:
        """Build the hierarchy of `tree` or `file`.

        Args:
            type: The attribute type, which decides whether names are case-sensitive.

        Raises:
            ValueError: If the tree is empty, cyclic or too large.
        """
        return Hierarchy.of(
            self._concepts if self.file else self.tree,
            case_sensitive=getattr(type, "case_sensitive", False),
            ignore_accents=getattr(type, "ignore_accents", False),
        )

    def check(self, type: AttributeType) -> None:
        if type.python_type not in (str, int, float, Any):
            raise ValueError(f"{self.label} compares single labels; for a set, give it as the `measure` of `matching`")
        tree = self.hierarchy(type)
        for concept in self.values:
            if concept not in tree:
                raise ValueError(f"values: {unknown('concept', concept, tree.names)}")

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        tree = self.hierarchy(attribute.type)
        if attribute.role == "problem":
            _log_unknown_values(tree, attribute, cases)
        scorer = _TaxonomyScorer(self, tree, attribute.type)
        return Pairwise(scorer.score_pair, table=scorer.compute_table, order=scorer.get_sort_keys)


class _TaxonomyScorer:
    """Scores two concepts by the maximum over their common ancestors."""

    def __init__(self, measure: Taxonomy, tree: Hierarchy, type: AttributeType) -> None:
        self.measure = measure
        self.tree = tree
        self.get_key = type.comparison_type.key
        self.value_by_concept = {tree.find(concept): value for concept, value in measure.values.items()}
        self.max_path_length = max(2 * (int(tree.depths.max()) - 1), 1)
        self.stored_concepts = IncrementalArray(lambda values: np.array([tree.find(value) for value in values]))

        @cache
        def get_ancestors(concept: int) -> dict[int, int]:
            return tree.steps(concept, up=True)

        @cache
        def get_descendants(concept: int) -> tuple[Ints, Ints]:
            path_lengths = tree.steps(concept, up=False)
            return np.array(list(path_lengths)), np.array(list(path_lengths.values()))

        self.get_ancestors = get_ancestors
        self.get_descendants = get_descendants

    def score_pair(self, query: object, case: object) -> float:
        query_concept = self.tree.find(query)
        case_concept = self.tree.find(case)
        query_paths = self.get_ancestors(query_concept)
        case_paths = self.get_ancestors(case_concept)
        scores = (
            self._score_via_ancestor(ancestor, query_concept, query_paths[ancestor], case_concept, case_paths[ancestor])
            for ancestor in query_paths.keys() & case_paths.keys()
        )
        return float(max(scores, default=self.get_key(query) == self.get_key(case)))

    def compute_table(self, queries: Objects, stored_values: StoredValues) -> Floats:
        case_concepts = self.stored_concepts(stored_values)
        table = np.zeros((len(queries), len(stored_values)))
        for row, query in zip(table, queries, strict=True):
            query_concept = self.tree.find(query)
            best_scores = np.zeros(len(self.tree) + 1)  # index -1, an unknown value, stays 0
            for ancestor, query_path_length in self.get_ancestors(query_concept).items():
                concepts, path_lengths = self.get_descendants(ancestor)
                scores = self._score_via_ancestor(ancestor, query_concept, query_path_length, concepts, path_lengths)
                best_scores[concepts] = np.maximum(best_scores[concepts], scores)
            row[:] = best_scores[case_concepts]
            if query_concept < 0:
                unknown_codes = np.flatnonzero(case_concepts < 0)
                query_key = self.get_key(query)
                row[unknown_codes] = [self.get_key(stored_values[code]) == query_key for code in unknown_codes.tolist()]
        return table

    def get_sort_keys(self, values: Sequence[object]) -> Ints:
        return self.tree.visits[list(map(self.tree.find, values))]

    def _score_via_ancestor(
        self,
        ancestor: int,
        query_concept: int,
        query_path_length: int,
        case_concept: Numeric,
        case_path_length: Numeric,
    ) -> Numeric:
        """Return the similarity through one common ancestor, for one case concept or an array of them."""
        measure = self.measure
        depths = self.tree.depths
        if measure.values:
            score: Numeric = self.value_by_concept.get(ancestor, 0.0)
        elif measure.method == "path":
            score = 1 - (query_path_length + case_path_length) / self.max_path_length
        else:
            score = 2 * depths[ancestor] / (depths[query_concept] + depths[case_concept])
        is_query_ancestor = query_path_length == 0
        is_covered_by_query = is_query_ancestor and measure.inner in ("any", "any_in_query")
        is_covered_by_case = (is_query_ancestor or measure.inner in ("any", "any_in_case")) & (case_path_length == 0)
        return np.maximum(score, is_covered_by_query | is_covered_by_case)


def _log_unknown_values(tree: Hierarchy, attribute: Attribute, cases: CaseBase) -> None:
    """Log the case values that are not in the tree. They are valid, but usually typos."""
    unknown_values = [value for value in cases.table.vocabularies[attribute.slot].values if value not in tree]
    if not unknown_values:
        return
    labels = list(map(quote, unknown_values))
    if len(tree) < MAX_CONCEPTS_FOR_SUGGESTIONS:
        for index, value in enumerate(unknown_values[:MAX_SUGGESTIONS]):
            if suggestions := difflib.get_close_matches(str(value)[:100], tree.names, n=1, cutoff=0.8):
                labels[index] += f" (it has {quote(suggestions[0])})"
    message = f"{attribute.name}: the taxonomy lacks {format_list(labels)}; such a value is similar only to itself"
    logging.getLogger("cbrkit").info(message)
