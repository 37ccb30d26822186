"""A concept hierarchy, for the plugins that compare or substitute values through a taxonomy."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from cbrkit.cases.types.base import compute_text_key, is_missing, to_text
from cbrkit.core import Ints, quote
from cbrkit.core.errors import format_list

type Edge = tuple[str | None, str]
"""A parent and its child. A parent of None only declares the child."""

MAX_EDGES = 1_000_000
_NAME_KEYS = ("name", "label", "title", "child", "id")


class Hierarchy:
    """A directed acyclic graph of concepts: it may have several roots, and a concept several parents.

    Names match as categories do.

    Args:
        edges: The (parent, child) pairs.
        case_sensitive: Whether names that differ in letter case are different concepts.
        ignore_accents: Whether names that differ only in accents are the same concept.

    Raises:
        ValueError: If there are no edges or more than a million, or if they form a cycle.

    Example:
        >>> tree = Hierarchy.of({"vehicle": {"car": ["sedan", "coupe"], "boat": ["yacht"]}})
        >>> tree.ancestors("Sedan"), tree.leaves("car"), tree.depth("car"), tree.common_ancestor("coupe", "yacht")
        (['car', 'vehicle'], ['sedan', 'coupe'], 2, 'vehicle')
    """

    def __init__(self, edges: Iterable[Edge], *, case_sensitive: bool = False, ignore_accents: bool = False) -> None:
        import networkx as nx

        self._normalize = partial(compute_text_key, case_sensitive=case_sensitive, ignore_accents=ignore_accents)
        self._index_by_key: dict[str, int] = {}
        self.names: list[str] = []
        """The first spelling of each concept, by index."""
        self.graph = nx.DiGraph()
        """The edges from parent index to child index."""
        for edge_count, (parent, child) in enumerate(edges):
            if edge_count == MAX_EDGES:
                raise ValueError(f"the tree has over {MAX_EDGES:,} edges")
            nx.add_path(self.graph, [self._add_concept(name) for name in (parent, child) if name is not None])
        if not self.names:
            raise ValueError("the tree is empty")
        self.depths: Ints = np.zeros(len(self.names), np.int64)
        """The depth of each concept on the longest path from a root, by index. A root has depth 1."""
        try:
            for depth, generation in enumerate(nx.topological_generations(self.graph), 1):
                self.depths[generation] = depth
        except nx.NetworkXUnfeasible:
            cycle = [self.names[parent] for parent, _ in nx.find_cycle(self.graph)]
            raise ValueError(f"the tree has {quote(cycle[0])} under itself: {format_list(cycle)}") from None

    @classmethod
    def of(cls, tree: object, *, case_sensitive: bool = False, ignore_accents: bool = False) -> Hierarchy:
        """Build a hierarchy from nested data.

        Args:
            tree: Nested mappings and lists; nodes with a `name` and `children` or a `parent`; or a networkx DiGraph
                with edges from parent to child.
            case_sensitive: Whether names that differ in letter case are different concepts.
            ignore_accents: Whether names that differ only in accents are the same concept.

        Returns:
            The hierarchy.

        Raises:
            ValueError: If `tree` is empty, cyclic, too large or nested too deeply.
        """
        try:
            return cls(_iter_edges(tree, None), case_sensitive=case_sensitive, ignore_accents=ignore_accents)
        except RecursionError:
            raise ValueError("the tree is nested too deeply") from None

    def _add_concept(self, name: str) -> int:
        index = self._index_by_key.setdefault(self._normalize(name), len(self.names))
        if index == len(self.names):
            self.names.append(name)
        return index

    def find(self, concept: object) -> int:
        """Return the index of `concept`, or -1 if it is not in the tree."""
        return self._index_by_key.get(self._normalize(to_text(concept)), -1)

    def __contains__(self, concept: object) -> bool:
        return self.find(concept) >= 0

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def visits(self) -> Ints:
        """The position of each concept in a depth-first preorder traversal, by index."""
        import networkx as nx

        roots = np.flatnonzero(self.depths == 1).tolist()
        rooted_graph = nx.DiGraph([*((-1, root) for root in roots), *self.graph.edges])
        return np.argsort(list(nx.dfs_preorder_nodes(rooted_graph, -1)))[1:]

    def steps(self, number: int, *, up: bool) -> dict[int, int]:
        """Compute the shortest path lengths from a concept to its ancestors or descendants.

        Args:
            number: The index of the concept, as `find` returns it.
            up: True for the ancestors, False for the descendants.

        Returns:
            The path length by concept index, nearest first, starting with the concept itself. Empty for -1.
        """
        if number < 0:
            return {}
        adjacency = self.graph.pred if up else self.graph.succ
        path_lengths = {number: 0}
        queue = [number]
        for index in queue:
            for neighbour in adjacency[index]:
                if neighbour not in path_lengths:
                    path_lengths[neighbour] = path_lengths[index] + 1
                    queue.append(neighbour)
        return path_lengths

    def depth(self, concept: object) -> int:
        """Return the depth of `concept`: 1 for a root, and 0 if it is not in the tree."""
        index = self.find(concept)
        return int(self.depths[index]) if index >= 0 else 0

    def parents(self, concept: object) -> list[str]:
        """Return the names of the direct parents of `concept`."""
        return [self.names[index] for index, length in self.steps(self.find(concept), up=True).items() if length == 1]

    def children(self, concept: object) -> list[str]:
        """Return the names of the direct children of `concept`."""
        return [self.names[index] for index, length in self.steps(self.find(concept), up=False).items() if length == 1]

    def ancestors(self, concept: object) -> list[str]:
        """Return the names of all ancestors of `concept`, nearest first."""
        return [self.names[index] for index in self.steps(self.find(concept), up=True)][1:]

    def leaves(self, concept: object) -> list[str]:
        """Return the names of the leaves at or below `concept`."""
        return [self.names[index] for index in self.steps(self.find(concept), up=False) if not self.graph.succ[index]]

    def common_ancestor(self, one: object, other: object) -> str | None:
        """Return the deepest concept at or above both `one` and `other`, or None if there is none."""
        other_ancestors = self.steps(self.find(other), up=True)
        common_indices = [index for index in self.steps(self.find(one), up=True) if index in other_ancestors]
        return self.names[max(common_indices, key=self.depths.__getitem__)] if common_indices else None


def _find_name_key(mapping: Mapping[object, object], *, is_node: bool) -> str | None:
    """Return the key that has a node's name, or None if the keys of `mapping` are themselves concepts."""
    if not (is_node or "children" in mapping or "parent" in mapping):
        return None
    return next((key for key in _NAME_KEYS if isinstance(mapping.get(key), str | int | float)), None)


def _iter_edges(tree: Any, parent: str | None, *, is_node: bool = False) -> Iterator[Edge]:
    """Yield the edges of `tree`. `is_node` is true below and beside a node such as `{name: car, children: [...]}`."""
    if hasattr(tree, "is_directed"):  # a networkx graph
        yield from ((None, to_text(node)) for node in tree.nodes)
        yield from ((to_text(edge[0]), to_text(edge[1])) for edge in tree.edges)
    elif isinstance(tree, Mapping) and (name_key := _find_name_key(tree, is_node=is_node)):
        name = to_text(tree[name_key])
        if name_key != "id" and "id" in tree and not is_missing(tree.get("parent")):
            raise ValueError(
                f"the node {quote(name)} has an id, so its parent is ambiguous; remove `id` or `{name_key}`"
            )
        yield (parent if is_missing(tree.get("parent")) else to_text(tree["parent"])), name
        yield from _iter_edges(tree.get("children"), name, is_node=True)
    elif isinstance(tree, Mapping):
        for name, subtree in tree.items():
            if isinstance(subtree, str) and re.search("[,;]", subtree):
                raise ValueError(
                    f"under {quote(name)}, write a list: [{subtree}]; with quotes round it, if it is one name"
                )
            yield parent, to_text(name)
            yield from _iter_edges(subtree, to_text(name))
    elif isinstance(tree, list | tuple | set | frozenset):
        is_node = is_node or any(isinstance(item, Mapping) and _find_name_key(item, is_node=False) for item in tree)
        for subtree in tree:
            yield from _iter_edges(subtree, parent, is_node=is_node)
    elif not is_missing(tree):
        yield parent, to_text(tree)
