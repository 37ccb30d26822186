"""A fitted decision tree: its predictions and its rules."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cbrkit.cases import Table
from cbrkit.core import Bools, Floats, Ints, reach
from cbrkit_inducers.inducer import TrainingSet, format_value
from cbrkit_inducers.induction import Node
from cbrkit_inducers.kernels import TreeArrays, traverse_tree


@dataclass(frozen=True)
class Rule:
    """The path from the root to one leaf.

    Example:
        >>> print(Rule(("area <= 80",), "band", "low", cases=4, right=3))
        if area <= 80 then band = low (3 of 4)
    """

    conditions: tuple[str, ...]
    """The tests on the path, as text."""
    attribute: str
    """The name of the solution attribute."""
    value: object
    """The predicted class."""
    cases: float
    """The number of cases that the rule covers. A case with a missing value counts fractionally."""
    right: float
    """The number of those cases that have the predicted class."""

    def __str__(self) -> str:
        antecedent = f"if {' and '.join(self.conditions)} then" if self.conditions else "always"
        consequent = f"{format_value(self.attribute)} = {format_value(self.value)}"
        return f"{antecedent} {consequent} ({_format_count(self.right)} of {_format_count(self.cases)})"


class Tree:
    """A fitted decision tree, as `tree_of` returns it. Its string form has one rule on each line.

    Example:
        >>> from cbrkit_inducers import tree_of
        >>> [rule.conditions for rule in tree_of(engine).rules]
        [('area <= 80',), ('area > 80',)]
    """

    def __init__(self, training_set: TrainingSet, root: Node, is_ordered: Bools) -> None:
        self.training_set = training_set
        self._is_ordered = is_ordered
        self._nodes = root.list_subtree()
        child_counts = np.array([len(node.children) for node in self._nodes])
        class_weights = np.array([node.class_weights for node in self._nodes])
        self._arrays = TreeArrays(
            attributes=np.array([node.attribute for node in self._nodes]),
            first_children=1 + child_counts.cumsum() - child_counts,
            child_counts=child_counts,
            branch_values=np.array([node.branch_value for node in self._nodes]),
            weights=class_weights.sum(axis=1),
            class_weights=class_weights,
        )

    def __str__(self) -> str:
        return "\n".join(map(str, self.rules))

    @property
    def rules(self) -> list[Rule]:
        """A rule for each leaf, from left to right."""
        rules = []
        stack = [self._nodes[0]]
        while stack:
            node = stack.pop()
            if node.children:
                stack += reversed(node.children)
            else:
                rules.append(self._build_rule(node))
        return rules

    def predict_probabilities(self, cells: Floats) -> Floats:
        """Return the class probabilities for each row of input cells."""
        probabilities, _ = self._traverse_rows(cells)
        return probabilities

    def explain_prediction(self, query: Table, label: int) -> str:
        """Return a sentence with the rule that applies to one query."""
        inputs = self.training_set.inputs
        cells = self.training_set.select_inputs(query)
        _, end_nodes = self._traverse_rows(cells)
        end_node = self._nodes[end_nodes[0]]
        rule = self._build_rule(end_node)
        tested_indices = dict.fromkeys(parent.attribute for parent, _ in _iter_edges_to_root(end_node))
        if missing_names := [inputs[index].name for index in tested_indices if np.isnan(cells[0, index])]:
            return f"without {', '.join(missing_names)}, several of the tree's rules apply; the chief one: {rule}"
        if end_node.children:
            return f"the tree has no branch for this {inputs[end_node.attribute].name}, so: {rule}"
        return f"the tree says: {rule}"

    def _traverse_rows(self, cells: Floats) -> tuple[Floats, Ints]:
        probabilities = np.zeros((len(cells), self.training_set.class_count))
        end_nodes = np.zeros(len(cells), np.int64)
        traverse_tree(cells, self._arrays, self._is_ordered, probabilities, end_nodes)
        return probabilities, end_nodes

    def _build_rule(self, end_node: Node) -> Rule:
        training_set = self.training_set
        conditions = {}  # a deeper threshold with the same operator is tighter, and replaces the earlier one
        for parent, child in reversed(list(_iter_edges_to_root(end_node))):
            attribute = training_set.inputs[parent.attribute]
            operator = "="
            if self._is_ordered[parent.attribute]:
                operator = "<=" if child is parent.children[0] else ">"
            is_discrete = not attribute.numeric or attribute.type.name in ("integer", "date")
            cell = np.floor(child.branch_value) if is_discrete else child.branch_value
            value = training_set.table.decode(attribute, cell)
            conditions[attribute, operator] = f"{format_value(attribute.name)} {operator} {format_value(value)}"
        class_weights = end_node.class_weights
        label = int((reach(class_weights) >= class_weights.max()).argmax())
        return Rule(
            conditions=tuple(conditions.values()),
            attribute=training_set.target.name,
            value=training_set.decode_label(label),
            cases=float(class_weights.sum()),
            right=float(class_weights[label]),
        )


def _iter_edges_to_root(node: Node) -> Iterator[tuple[Node, Node]]:
    """Yield (parent, child) from `node` upwards."""
    while node.parent:
        yield node.parent, node
        node = node.parent


def _format_count(count: float) -> str:
    return f"{count:,.1f}".removesuffix(".0")
