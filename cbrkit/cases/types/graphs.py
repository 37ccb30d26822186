"""The graph type."""

import json
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar, NamedTuple

from pydantic import Field

from cbrkit.cases.types.base import AttributeType, JsonValue, Value, to_text
from cbrkit.core import Examples, quote

MAX_NODE_COUNT = 2000
_ALLOWED_KEYS = {"nodes", "edges", "links", "directed", "multigraph", "graph"}
_DEFAULT_DATA_TYPE = JsonValue()


class _RawGraph(NamedTuple):
    """A graph whose node and edge data are not parsed yet."""

    is_directed: bool
    nodes: list[tuple[str, object]]
    edges: list[tuple[str, str, object]]


class Graph(AttributeType):
    """A networkx graph, or `{nodes: {a: boil, b: {label: fry, minutes: 5}}, edges: [[a, b], [b, a, again]]}`.

    Node-link JSON is read too. A bare value on a node or an edge is its `label`. Node ids are never compared.

    Example:
        >>> graph = Graph().read({"nodes": {"a": "boil", "b": "fry"}, "edges": [["a", "b"]]})
        >>> graph.nodes["a"]
        {'label': 'boil'}
    """

    name: ClassVar[str] = "graph"
    default_measure: ClassVar[str] = "graph"
    python_type: ClassVar[type] = dict[str, Any]
    examples: ClassVar[Examples] = (
        {"samples": [{"nodes": dict(enumerate(labels)), "edges": [[0, 1]]} for labels in ("ab", "ba", "abc", "xb")]},
    )

    directed: bool = Field(True, description="Whether edges have a direction, unless a value specifies it.")
    nodes: dict[str, AttributeType] = Field(
        {}, description="The types of the nodes' data. Other data is stored unchanged."
    )
    edges: dict[str, AttributeType] = Field({}, description="The types of the edges' data.")

    def parse(self, given: object) -> Value:
        import networkx as nx

        try:
            is_directed, nodes, edges = self._read_structure(json.loads(given) if isinstance(given, str) else given)
        except ValueError, TypeError, KeyError, RecursionError:
            raise ValueError(f"{quote(given)} is not a graph: {{nodes: {{id: label}}, edges: [[id, id]]}}") from None
        graph = nx.DiGraph() if is_directed else nx.Graph()
        graph.add_nodes_from((id, _parse_data(data, self.nodes)) for id, data in nodes)
        if len(graph) < len(nodes):
            raise ValueError("the graph lists a node twice")
        graph.add_edges_from((source, target, _parse_data(data, self.edges)) for source, target, data in edges)
        if nodes and len(graph) > len(nodes):
            raise ValueError(f"an edge names {quote(list(graph)[len(nodes)])}, which is not among the nodes")
        if len(graph.edges) < len(edges):
            raise ValueError("the graph has two edges between the same nodes; make them one")
        if len(graph) > MAX_NODE_COUNT:
            raise ValueError(f"the graph has {len(graph)} nodes; allowed: {MAX_NODE_COUNT}")
        return graph

    def _read_structure(self, value: Any) -> _RawGraph:
        if hasattr(value, "is_directed"):  # a networkx graph
            return _RawGraph(
                value.is_directed(),
                [(str(id), data) for id, data in value.nodes(data=True)],
                [(str(source), str(target), data) for source, target, data in value.edges(data=True)],
            )
        if not (isinstance(value, Mapping) and set(value) <= _ALLOWED_KEYS):
            raise ValueError
        raw_nodes = value.get("nodes") or []
        nodes: list[tuple[str, object]]
        if isinstance(raw_nodes, Mapping):
            nodes = [(to_text(id), data) for id, data in raw_nodes.items()]
        else:
            nodes = [_read_node(node) for node in raw_nodes]
        edges = [_read_edge(edge) for edge in value.get("edges") or value.get("links") or []]
        is_directed = str(value.get("directed", self.directed)).lower() != "false"
        return _RawGraph(is_directed, nodes, edges)

    def key(self, value: Value) -> Hashable:
        return json.dumps(self.plain(value), sort_keys=True)

    def plain(self, value: Value) -> dict[str, object]:
        # Nodes are a list, because a store may reorder the keys of a mapping.
        return {
            "directed": value.is_directed(),
            "nodes": [{"id": id, "data": _serialize_data(data, self.nodes)} for id, data in value.nodes(data=True)],
            "edges": [
                [source, target, _serialize_data(data, self.edges)] for source, target, data in value.edges(data=True)
            ],
        }


def _read_node(node: object) -> tuple[str, object]:
    if isinstance(node, Mapping):
        return to_text(node["id"]), _extract_data(node, "id")
    return to_text(node), {}


def _read_edge(edge: Any) -> tuple[str, str, object]:
    if isinstance(edge, Mapping):
        return to_text(edge["source"]), to_text(edge["target"]), _extract_data(edge, "source", "target")
    if len(edge) == 2 and not isinstance(edge, str):
        edge = (*edge, {})
    source, target, data = edge
    return to_text(source), to_text(target), data


def _extract_data(record: Mapping[str, object], *structural_keys: str) -> object:
    """Return the data of a node-link record: its other keys, or the mapping under `data` if that is the only one."""
    data = {name: item for name, item in record.items() if name not in structural_keys}
    if list(data) == ["data"] and isinstance(data["data"], Mapping):
        return data["data"]
    return data


def _parse_data(data: object, types: Mapping[str, AttributeType]) -> dict[str, Value]:
    raw_values = data if isinstance(data, Mapping) else {"label": data}
    values = {str(name): types.get(name, _DEFAULT_DATA_TYPE).read(item) for name, item in raw_values.items()}
    return {name: value for name, value in values.items() if value is not None}


def _serialize_data(data: Mapping[str, Value], types: Mapping[str, AttributeType]) -> dict[str, object]:
    return {name: types[name].plain(value) if name in types else value for name, value in data.items()}
