"""Finds the labels that an expression compares with an attribute or assigns to it."""

import ast
from collections.abc import Iterator
from itertools import pairwise

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.expressions.evaluator import AttributeReference


def iter_label_literals(tree: ast.expr, target: Attribute | None) -> Iterator[tuple[Attribute, str]]:
    """Yield each string literal of a resolved syntax tree with its attribute. `target` receives the result."""
    if target is not None:
        yield from ((target, text) for text in _iter_texts(tree))
    for node in ast.walk(tree):
        match node:
            case ast.Compare(left, _, comparators):
                for first, second in pairwise([left, *comparators]):
                    yield from _pair_operands(first, second)
            case ast.Call(ast.Name("overlaps"), [first, second]):
                yield from _pair_operands(first, second)


def _pair_operands(first: ast.expr, second: ast.expr) -> Iterator[tuple[Attribute, str]]:
    for reference, operand in ((first, second), (second, first)):
        if isinstance(reference, AttributeReference):
            yield from ((reference.attribute, text) for text in _iter_texts(operand))


def _iter_texts(node: ast.expr) -> Iterator[str]:
    match node:
        case ast.Constant(str(text)):
            yield text
        case ast.IfExp(_, body, orelse):
            yield from _iter_texts(body)
            yield from _iter_texts(orelse)
        case ast.List(items):
            for item in items:
                yield from _iter_texts(item)
