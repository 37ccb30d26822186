"""The value type: steps, the items that each one adds, and their partial order."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import count, pairwise
from types import MappingProxyType

import networkx as nx

from cbrkit.core import fold, quote

MAX_STEP_COUNT = 200
MAX_TEXT_LENGTH = 50_000

_STEP_PATTERN = re.compile(r"([^(),;>\n]+)(?:\(([^()]*)\))?")
_DELIMITER_PATTERN = re.compile(r"[(),;>\n]")


def get_task(step: str) -> str:
    """Return the task of a step name: `fry` for both `fry` and `fry#2`."""
    return step.partition("#")[0].strip()


def _normalize_name(value: object) -> str:
    name = " ".join(fold(str(value)).split())
    if not get_task(name) or _DELIMITER_PATTERN.search(name):
        raise ValueError(f"{quote(value)} cannot name a step or an item")
    return name


def _create_unique_name(task: str, used_names: Container[str]) -> str:
    names = (f"{task}#{number}".removesuffix("#1") for number in count(1))
    return next(name for name in names if name not in used_names)


class Workflow:
    """An immutable directed acyclic graph of steps. Workflows with the same steps, items and order are equal.

    Args:
        steps: The items that each step adds.
        links: Pairs of a step and a later step.

    Raises:
        ValueError: If a name is invalid, the links form a cycle, or there are not 1 to 200 steps.

    Example:
        >>> print(Workflow.parse("Boil(pasta) > mix > serve; fry(onion, beef) > mix; boil > serve"))
        boil(pasta) > mix > serve; fry(beef, onion) > mix
    """

    def __init__(self, steps: Mapping[str, Iterable[str]], links: Iterable[tuple[str, str]]) -> None:
        graph = nx.DiGraph([(_normalize_name(first), _normalize_name(second)) for first, second in links])
        items_by_step = {_normalize_name(step): frozenset(map(_normalize_name, items)) for step, items in steps.items()}
        graph.add_nodes_from(items_by_step)
        if not 0 < len(graph) <= MAX_STEP_COUNT:
            raise ValueError(f"the workflow has {len(graph)} steps; allowed: 1 to {MAX_STEP_COUNT}")
        if not nx.is_directed_acyclic_graph(graph):
            cycle = [step for step, _ in nx.find_cycle(graph)]
            raise ValueError(f"the workflow has a cycle: {' > '.join([*cycle, cycle[0]])}")
        ordered_steps = nx.lexicographical_topological_sort(graph)
        self._steps = {step: items_by_step.get(step, frozenset()) for step in ordered_steps}
        self._descendants: dict[str, frozenset[str]] = {}
        direct_links = []
        for step in reversed(self._steps):
            indirect = frozenset[str]().union(*(self._descendants[successor] for successor in graph[step]))
            self._descendants[step] = indirect.union(graph[step])
            direct_links += [(step, successor) for successor in graph[step] if successor not in indirect]
        self.links = tuple(sorted(direct_links))
        """The transitive reduction: the pairs of a step and a direct successor."""

    @classmethod
    def parse(cls, text: str) -> Workflow:
        """Parse a workflow.

        Args:
            text: Chains such as `chop(onion) > fry(beef) > serve`, separated by `;` or newlines. Equal names denote
                the same step.

        Raises:
            ValueError: If `text` is malformed or too long.
        """
        if len(text) > MAX_TEXT_LENGTH:
            raise ValueError(f"the workflow has {len(text):,} characters; at most {MAX_TEXT_LENGTH:,} are allowed")
        steps: dict[str, list[str]] = {}
        links: list[tuple[str, str]] = []
        for chain in filter(str.strip, re.split(r"[;\n]", text)):
            names = []
            for token in re.split(r"-?>", chain):
                if not (match := _STEP_PATTERN.fullmatch(token.strip())):
                    raise ValueError(f"{quote(token.strip())} is not a step; write chop(onion, leek) > fry > serve")
                names.append(_normalize_name(match[1]))
                steps.setdefault(names[-1], []).extend(filter(str.strip, (match[2] or "").split(",")))
            links += pairwise(names)
        return cls(steps, links)

    @classmethod
    def from_graph(cls, graph: nx.DiGraph) -> Workflow:
        """Convert a networkx graph.

        Args:
            graph: A node's `label`, by default its id, names its step. It may have `items`.

        Raises:
            ValueError: If `graph` is undirected, cyclic or too large.
        """
        if not graph.is_directed() or len(graph) > MAX_STEP_COUNT:
            raise ValueError(f"a workflow's graph must be directed and have at most {MAX_STEP_COUNT} nodes")
        names = {}
        steps: dict[str, Iterable[str]] = {}
        for node, data in graph.nodes(data=True):
            names[node] = _create_unique_name(_normalize_name(data.get("label", node)), steps)
            items = data.get("items", ())
            steps[names[node]] = [items] if isinstance(items, str) else items
        return cls(steps, [(names[first], names[second]) for first, second in graph.edges()])

    @property
    def steps(self) -> Mapping[str, frozenset[str]]:
        """The items that each step adds, in topological order."""
        return MappingProxyType(self._steps)

    @property
    def items(self) -> frozenset[str]:
        """The items of all steps."""
        return frozenset[str]().union(*self._steps.values())

    def after(self, step: str) -> frozenset[str]:
        """Return the direct and indirect successors of `step`."""
        return self._descendants[step]

    def graph(self) -> nx.DiGraph:
        """Return a new networkx graph whose nodes have `items`."""
        graph = nx.DiGraph(self.links)
        graph.add_nodes_from((step, {"items": sorted(items)}) for step, items in self._steps.items())
        return graph

    def replace_item(self, old_item: str, new_item: str | None) -> Workflow:
        """Return a copy with `new_item` instead of `old_item`. None removes the item."""
        replacement = {new_item} if new_item else set()
        steps = {
            step: (items - {old_item}) | replacement if old_item in items else items
            for step, items in self._steps.items()
        }
        return Workflow(steps, self.links)

    def with_step(self, step: str, items: Iterable[str], links: Iterable[tuple[str, str]] = ()) -> Workflow:
        """Return a copy in which `step` exists and has `items`, with the additional `links`."""
        return Workflow({**self._steps, step: items}, [*self.links, *links])

    def create_step_name(self, task: str) -> str:
        """Return an unused step name for `task`."""
        return _create_unique_name(task, self._steps)

    def _iter_chains(self) -> Iterator[list[str]]:
        unvisited = {step: [second for first, second in self.links if first == step] for step in self._steps}
        linked_steps = {step for link in self.links for step in link}
        for start in self._steps:
            if start not in linked_steps:
                yield [start]
            while unvisited[start]:
                chain = [start]
                while unvisited[chain[-1]]:
                    chain.append(unvisited[chain[-1]].pop(0))
                yield chain

    @cached_property
    def _text(self) -> str:
        # Items are printed at the first occurrence of their step only.
        suffixes = {step: f"({', '.join(sorted(items))})" for step, items in self._steps.items() if items}
        return "; ".join(" > ".join(step + suffixes.pop(step, "") for step in chain) for chain in self._iter_chains())

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Workflow.parse({self._text!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Workflow) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)
