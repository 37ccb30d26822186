"""Converts myCBR's symbol tables and taxonomies to measures."""

from collections.abc import Container, Sequence
from xml.etree.ElementTree import Element

from cbrkit.core import fold, quote
from cbrkit_mycbr.elements import MeasureConfig, Warn, get_number, get_text

SPECIAL_VALUES = ("_unknown_", "_undefined_", "_others_")
MAX_TAXONOMY_DEPTH = 25
MAX_TABLE_SYMBOLS = 300
_INNER_OPTIONS = {
    (True, True): "any",
    (True, False): "any_in_query",
    (False, True): "any_in_case",
    (False, False): "itself",
}

type SimilarityTable = dict[str, dict[str, float]]
"""The similarity by query symbol and case symbol."""


def read_similarity_table(function: Element) -> SimilarityTable:
    return {
        get_text(row): {get_text(cell): get_number(cell, "sim") for cell in row.findall("csym")}
        for row in function.findall("qsym")
    }


def convert_table(table: SimilarityTable, symbols: Sequence[str]) -> MeasureConfig:
    """Return a measure that lists only the pairs that differ from equality, and each once if they are symmetric."""
    symbol_set = set(symbols)
    overrides = {
        (query, case): similarity
        for query, row in table.items()
        for case, similarity in row.items()
        if similarity != (query == case) and {query, case} <= symbol_set
    }
    if not overrides:
        return "equality"
    is_symmetric = all(overrides.get(pair[::-1]) == similarity for pair, similarity in overrides.items())
    rows: SimilarityTable = {}
    for (query, case), similarity in overrides.items():
        if not (is_symmetric and query in rows.get(case, ())):
            rows.setdefault(query, {})[case] = similarity
    return {"use": "table", **({} if is_symmetric else {"symmetric": False}), "pairs": rows}


def make_unique_name(name: str, folded_names: Container[str]) -> str:
    """Append underscores to `name` until its folded form is not in `folded_names`."""
    while fold(name) in folded_names:
        name += "_"
    return name


class TaxonomyFunction:
    """A tree of symbols whose root is None. A node's value is the similarity of symbols that it is the lowest
    common ancestor of.
    """

    def __init__(self, function: Element, symbols: Sequence[str]) -> None:
        self.root_name = get_text(function, "top")
        self.symbols = symbols
        self.query_mode = function.get("qconfig", "")
        self.case_mode = function.get("cconfig", "")
        self.node_values: dict[str | None, float] = {None: get_number(function, "sim")}
        self.parents: dict[str, str | None] = dict.fromkeys(symbols)
        nodes = {get_text(node): node for node in function.findall("node")}
        for name, node in nodes.items():
            parent_name = get_text(node, "parent")
            is_inner_node = parent_name != self.root_name and (parent_name in nodes or parent_name in self.parents)
            self.parents[name] = parent_name if is_inner_node else None
            self.node_values[name] = get_number(node, "sim")
        self.children: dict[str | None, list[str]] = {}
        for name, parent in self.parents.items():
            self.children.setdefault(parent, []).append(name)
        self.paths = {name: self._find_path_to_root(name) for name in self.parents}

    def _find_path_to_root(self, name: str) -> list[str | None]:
        path: list[str | None] = [name]
        while (node := path[-1]) is not None:
            if len(path) > MAX_TAXONOMY_DEPTH:
                raise ValueError(
                    f"the taxonomy has {quote(name)} under itself, or more than {MAX_TAXONOMY_DEPTH} levels deep"
                )
            path.append(self.parents[node])
        return path

    def convert(self, warn: Warn) -> MeasureConfig:
        """Return a `taxonomy`, which takes the maximum over all common ancestors, or a `table` if that differs."""
        inner_values = {name: self.node_values.get(name, 0) for name in self.children if name is not None}
        is_monotonic = all(value >= self.node_values.get(self.parents[name], 0) for name, value in inner_values.items())
        has_average = self.query_mode.endswith("AVERAGE") or self.case_mode.endswith("AVERAGE")
        if has_average or not is_monotonic:
            if len(self.symbols) <= MAX_TABLE_SYMBOLS:
                table = {
                    query: {case: self._score_pair(query, case) for case in self.symbols} for query in self.symbols
                }
                return convert_table(table, self.symbols)
            warn("its taxonomy averages, or decreases towards the leaves; the best common ancestor's value is used")
        root_name = make_unique_name(self.root_name, set(map(fold, self.parents)))
        return {
            "use": "taxonomy",
            "inner": _INNER_OPTIONS[_is_any_mode(self.query_mode), _is_any_mode(self.case_mode)],
            "tree": {root_name: self._build_subtrees(None)},
            "values": {root_name: self.node_values[None]} | inner_values,
        }

    def _build_subtrees(self, parent: str | None) -> list[object]:
        names = self.children.get(parent, [])
        return [{name: self._build_subtrees(name)} if name in self.children else name for name in names]

    def _count_leaves(self, name: str) -> int:
        return sum(map(self._count_leaves, self.children[name])) if name in self.children else 1

    def _score_pair(self, query: str, case: str) -> float:
        if query == case:
            return 1
        ancestor = next(name for name in self.paths[query] if name in self.paths[case])
        value = self.node_values.get(ancestor, 0)
        if ancestor is None or ancestor not in (query, case):
            return value
        mode = self.case_mode if ancestor == case else self.query_mode
        if mode.endswith("AVERAGE"):
            return value + (1 - value) / self._count_leaves(ancestor)
        return 1 if _is_any_mode(mode) else value


def _is_any_mode(mode: str) -> bool:
    """Return whether an inner node means any of its descendants."""
    return mode.endswith(("ANY", "OPTIMISTIC"))
