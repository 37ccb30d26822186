"""Finds the columns that a derived attribute reads, and infers the types of those that the config does not declare."""

import ast
from dataclasses import dataclass

from cbrkit.cases.derived.number_or_date import NumberOrDate
from cbrkit.cases.types.base import AttributeType, JsonValue
from cbrkit.cases.types.collections import Interval, Place, Vector
from cbrkit.cases.types.scalars import Boolean, Category, Number
from cbrkit.core import quote

NAMESPACE = "case"
_TYPES_BY_PRIORITY = (Number, NumberOrDate, Boolean, Category, Place, JsonValue)

type InputTypes = dict[str, AttributeType | None]
"""By column name, the type that an input gets unless it is declared. None if it must be declared."""


@dataclass(frozen=True)
class Definition:
    """The `source` or the `expression` of an attribute."""

    source: tuple[str, ...] = ()
    expression: str | None = None

    def infer_input_types(self, target_type: AttributeType) -> InputTypes:
        """Return the inputs for an attribute of `target_type`, or raise ValueError if the definition cannot give it."""
        if self.expression is not None:
            return qualify_names(self.expression, target_type)[1]
        if len(self.source) == 1:
            return {self.source[0]: target_type}
        if not isinstance(target_type, Place | Interval | Vector):
            raise ValueError(f"several columns make a place, an interval or a vector, not a {target_type.name}")
        expected_count = (target_type.size or len(self.source)) if isinstance(target_type, Vector) else 2
        if len(set(self.source)) != expected_count or len(self.source) != expected_count:
            raise ValueError(f"got {quote(list(self.source))}; this {target_type.name} needs {expected_count} columns")
        return dict.fromkeys(self.source, target_type.of if isinstance(target_type, Interval) else Number())


def qualify_names(text: str, target_type: AttributeType) -> tuple[str, InputTypes]:
    """Rewrite each column name in an expression as `case[NAME]`, and infer its type from the operators.

    >>> text, input_types = qualify_names("price / area", Number())
    >>> text, input_types["area"].name
    ("case['price'] / case['area']", 'number')
    """
    qualifier = _NameQualifier()
    try:
        tree = qualifier.qualify_node(ast.parse(f"({text}\n)", mode="eval").body, target_type)
        qualified_text = ast.unparse(tree)
    except SyntaxError, RecursionError, MemoryError:
        return text, {}  # `Expression` reports the error
    if not qualifier.input_types:
        raise ValueError(f"{quote(text)} reads no column")
    return qualified_text, qualifier.input_types


class _NameQualifier:
    def __init__(self) -> None:
        self.input_types: InputTypes = {}

    def qualify_node(self, node: ast.expr, expected_type: AttributeType | None) -> ast.expr:
        def qualify_children(children: list[ast.expr], child_type: AttributeType | None) -> list[ast.expr]:
            return [self.qualify_node(child, child_type) for child in children]

        if name := _get_column_name(node):
            self._add_input(name, expected_type)
            return ast.Subscript(ast.Name(NAMESPACE), ast.Constant(name))
        match node:
            case ast.BinOp(left, op, right):
                operand_type = NumberOrDate() if isinstance(op, ast.Add | ast.Sub) else Number()
                node.left, node.right = qualify_children([left, right], operand_type)
            case ast.UnaryOp(op, operand):
                node.operand = self.qualify_node(operand, Boolean() if isinstance(op, ast.Not) else Number())
            case ast.BoolOp(_, values):
                node.values = qualify_children(values, Boolean())
            case ast.IfExp(test, body, orelse):
                node.test = self.qualify_node(test, Boolean())
                branch_type = Number() if _is_plain_number(expected_type) else expected_type
                node.body, node.orelse = qualify_children([body, orelse], branch_type)
            case ast.Compare(left, _, comparators):
                node.left, *node.comparators = qualify_children([left, *comparators], _infer_operand_type(node))
            case ast.List(items) | ast.Tuple(items):
                node.elts = qualify_children(items, expected_type)
            case ast.Call(ast.Name(function), arguments):
                node.args = qualify_children(arguments, _ARGUMENT_TYPES.get(function, Number()))
        return node

    def _add_input(self, name: str, input_type: AttributeType | None) -> None:
        candidates = [input_type, self.input_types.get(name, input_type)]
        self.input_types[name] = select_input_type(candidates)


_ARGUMENT_TYPES: InputTypes = {
    "min": NumberOrDate(),
    "max": NumberOrDate(),
    "missing": JsonValue(),
    "distance": Place(),
    "len": None,
    "overlaps": None,
}


def select_input_type(candidates: list[AttributeType | None]) -> AttributeType | None:
    """Return the most specific of the types that the uses of one column suggest."""
    types = [candidate for candidate in candidates if candidate is not None]
    if None in candidates:
        types = [candidate for candidate in types if type(candidate) is not JsonValue]

    def get_rank(candidate: AttributeType) -> int:
        return _TYPES_BY_PRIORITY.index(type(candidate)) if type(candidate) in _TYPES_BY_PRIORITY else -1

    return min(types, key=get_rank, default=None)


def _is_plain_number(attribute_type: AttributeType | None) -> bool:
    """The bounds of a derived number do not apply to the input of a branch that a row does not take."""
    return attribute_type is not None and attribute_type.python_type in (int, float)


def _get_column_name(node: ast.expr) -> str | None:
    """Return the name in `area`, `engine.size` or `case['floor area']`, or None for any other node."""
    path: list[str] = []
    while not isinstance(node, ast.Name):
        match node:
            case ast.Attribute(parent, name) | ast.Subscript(parent, ast.Constant(str(name))):
                path.insert(0, name)
                node = parent
            case _:
                return None
    if not path:
        return None if node.id in ("true", "false") else node.id
    if node.id == "query":
        raise ValueError(f"write {'.'.join(path)} without `query.`: the expression applies to cases and queries alike")
    return ".".join(path if node.id == NAMESPACE else [node.id, *path])


def _infer_operand_type(comparison: ast.Compare) -> AttributeType | None:
    operands = [comparison.left, *comparison.comparators]
    if isinstance(comparison.ops[0], ast.In | ast.NotIn):
        if not isinstance(operands[1], ast.List | ast.Tuple):
            return None  # a text or a set
        operands = operands[1].elts
    literal_types = {type(operand.value) for operand in operands if isinstance(operand, ast.Constant)}
    if literal_types & {int, float}:
        return Number()
    if isinstance(comparison.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE):
        return NumberOrDate()
    if bool in literal_types or any(getattr(operand, "id", "") in ("true", "false") for operand in operands):
        return Boolean()
    return Category() if all(map(_is_label_operand, operands)) else NumberOrDate()


def _is_label_operand(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) or _get_column_name(node) is not None
