"""The measure on graphs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, field_validator

from cbrkit.cases import Attribute, AttributeType, CaseBase, Category
from cbrkit.cases.types.graphs import Graph
from cbrkit.core import Floats, Objects
from cbrkit.similarity.comparers import Comparer, Pairwise
from cbrkit.similarity.formulas import Numeric
from cbrkit.similarity.kernels.cache import IncrementalArray, StoredValues, get_or_create_cached
from cbrkit.similarity.kernels.graph_matching import Method, NetworkxGraph, match_graphs
from cbrkit.similarity.kernels.item_table import BoundItemMeasure, ItemTable, resolve_measure
from cbrkit.similarity.kernels.set_similarity import add_best_matches
from cbrkit.similarity.measure import ColumnMeasure, Measure

WILDCARD = "*"
ELEMENT_KINDS = ("nodes", "edges")


def _extract_data_values(kind: str, name: str, is_typed: bool, graph: NetworkxGraph) -> list[object]:
    """Return the data field `name` of each node or edge. Untyped lists and mappings become JSON strings."""
    values = [data.get(name) for data in getattr(graph, kind).values()]
    return [
        json.dumps(value, sort_keys=True) if isinstance(value, list | dict) and not is_typed else value
        for value in values
    ]


def _count_elements(kind: str, graphs: Sequence[NetworkxGraph]) -> Objects:
    return np.array([len(getattr(graph, kind)) for graph in graphs])


@dataclass
class _FieldNameIndex:
    """The names of the data fields in the nodes or edges of the stored graphs, updated incrementally."""

    kind: str
    names: set[str] = field(default_factory=set)
    graph_count: int = 0

    def collect_names(self, graphs: StoredValues) -> set[str]:
        graph_count = len(graphs)
        for graph in graphs[self.graph_count : graph_count]:
            self.names.update(*getattr(graph, self.kind).values())
        self.graph_count = graph_count
        return set(self.names)


class _ElementComparer:
    """Compares nodes or edges, as `kind` selects, by the mean similarity over the query element's data fields."""

    def __init__(self, kind: str, measures: Mapping[str, Measure], attribute: Attribute, cases: CaseBase) -> None:
        self.kind = kind
        self.selected_names = None if not measures or WILDCARD in measures else set(measures)
        self.element_counts = get_or_create_cached(
            attribute, cases, (kind, "sizes"), lambda: IncrementalArray(partial(_count_elements, kind))
        )
        name_index = get_or_create_cached(attribute, cases, (kind, "names"), lambda: _FieldNameIndex(kind))
        names = self.selected_names or name_index.collect_names(cases.table.vocabularies[attribute.slot].values)
        field_types = getattr(attribute.type, kind)
        self.field_measures: list[BoundItemMeasure] = []
        for name in names:
            field_type = field_types.get(name) or Category()
            extract_values = partial(_extract_data_values, kind, name, name in field_types)
            items = get_or_create_cached(
                attribute, cases, (kind, name, ItemTable), partial(ItemTable, field_type, extract_values)
            )
            default_measure = get_or_create_cached(
                attribute, cases, (kind, name, Measure), partial(resolve_measure, None, field_type)
            )
            measure = measures.get(name) or measures.get(WILDCARD) or default_measure
            self.field_measures.append(BoundItemMeasure.get_or_create(measure, items, attribute, cases))

    def count_compared_fields(self, query: NetworkxGraph) -> Floats:
        """Return the number of compared data fields in each element of `query`."""
        elements = getattr(query, self.kind).values()
        if self.selected_names is None:
            return np.array([len(data) for data in elements], float)
        return np.array([len(self.selected_names & data.keys()) for data in elements], float)

    def compute_similarities(self, query: NetworkxGraph, case: NetworkxGraph) -> Floats:
        """Return a (query elements, case elements) matrix. An element without compared fields scores 1."""
        field_counts = self.count_compared_fields(query)[:, None]
        totals = np.zeros((len(field_counts), len(getattr(case, self.kind)))) + (field_counts == 0)
        for measure in self.field_measures:
            case_cells = measure.items.encode_cases([case]).cells
            similarities, columns = measure.compute_similarities(measure.items.encode_query(query), case_cells)
            totals += similarities[:, columns]
        return np.asarray(totals / np.maximum(field_counts, 1))

    def compute_upper_bounds(self, query: NetworkxGraph, graphs: StoredValues) -> Floats:
        """Return the total for each graph if every data field of the query were matched independently."""
        field_counts = self.count_compared_fields(query)
        totals = np.full(len(graphs), float((field_counts == 0).sum()))
        for measure in self.field_measures:
            start = 0
            case_items = measure.items.encode_stored_values(graphs)
            for similarities, columns, offsets in measure.iter_blocks(query, case_items):
                scores = similarities / np.maximum(field_counts, 1)[:, None]
                row_offsets = np.arange(len(scores)) * scores.shape[1]
                add_best_matches(scores.ravel(), row_offsets, columns, offsets, totals[start:])
                start += len(offsets) - 1
        return np.asarray(np.minimum(totals, self.element_counts(graphs)))


class GraphMeasure(ColumnMeasure):
    """s = (Σ node similarities + Σ edge similarities) / (nodes + edges), under the best one-to-one pairing of nodes.

    An edge counts if the nodes paired with its end points are connected too.
    """

    name: ClassVar[str] = "graph"

    nodes: dict[str, Measure] = Field(
        {}, description="A measure for all the nodes' data, or name -> measure for the only data compared."
    )
    edges: dict[str, Measure] = Field({}, description="The same for the edges' data.")
    over: Literal["both", "query"] = Field(
        "both", description="Whose nodes and edges divide: the larger count of each, or the query's, to find a part."
    )
    method: Method = Field(
        "auto",
        description="`exact` refuses graphs with over 10! pairings (10 nodes against 10, 5 against 22); "
        "`assignment` is approximate; `auto` is exact up to that limit, and approximate past it.",
    )

    @field_validator("nodes", "edges", mode="before")
    @classmethod
    def _expand_single_measure(cls, value: object) -> object:
        return value if isinstance(value, Mapping) and "use" not in value else {WILDCARD: value}

    def check(self, type: AttributeType) -> None:
        if not isinstance(type, Graph):
            raise ValueError(f"{self.label} needs the type graph")
        for kind in ELEMENT_KINDS:
            field_types = getattr(type, kind)
            for name, measure in getattr(self, kind).items():
                if name == WILDCARD and field_types:
                    for field_type in field_types.values():
                        measure.check(field_type)
                else:
                    measure.check(field_types.get(name) or Category())

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        nodes = _ElementComparer("nodes", self.nodes, attribute, cases)
        edges = _ElementComparer("edges", self.edges, attribute, cases)

        def score_pair(query: NetworkxGraph, case: NetworkxGraph) -> float:
            node_similarities = nodes.compute_similarities(query, case)
            edge_similarities = edges.compute_similarities(query, case)
            match = match_graphs(query, case, node_similarities, edge_similarities, self.method)
            return float(self._normalize_total(match.total, query, len(case), edge_similarities.shape[1]))

        def compute_upper_bounds(queries: Objects, graphs: StoredValues) -> Floats:
            node_counts = nodes.element_counts(graphs)
            edge_counts = edges.element_counts(graphs)
            rows = []
            for query in queries:
                totals = nodes.compute_upper_bounds(query, graphs) + edges.compute_upper_bounds(query, graphs)
                rows.append(self._normalize_total(totals, query, node_counts, edge_counts))
            return np.array(rows)

        return Pairwise(score_pair, ceiling=compute_upper_bounds)

    def _normalize_total(
        self, total: Numeric, query: NetworkxGraph, case_node_count: Numeric, case_edge_count: Numeric
    ) -> Floats:
        is_case_counted = self.over == "both"
        node_count = np.maximum(len(query), case_node_count * is_case_counted)
        edge_count = np.maximum(len(query.edges), case_edge_count * is_case_counted)
        divisor = node_count + edge_count
        return np.where(divisor > 0, total / np.maximum(divisor, 1), 1.0)
