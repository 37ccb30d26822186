"""Parses and validates expressions: a subset of Python's expressions over named attributes, without loops."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.expressions.evaluator import FUNCTIONS, OPERATORS, AttributeReference, Scope, evaluate_tree
from cbrkit.cases.expressions.operators import ColumnValue, map_values
from cbrkit.cases.schema import Schema
from cbrkit.cases.table import Table
from cbrkit.cases.types.scalars import Boolean, Number
from cbrkit.core import Floats, quote, unknown

MAX_EXPRESSION_LENGTH = 2000
MAX_NESTING_DEPTH = 50

_QUOTE_OR_REFERENCE_PATTERN = re.compile(r"""^\s*['"]|\b(query|case|solution)[.\[]""")
_STRING_LITERAL_PATTERN = re.compile(r"""'[^']*'|"[^"]*\"""")
_SYNTAX_HINTS = {
    r"\b(AND|OR|NOT)\b|&|\||!(?!=)": "write `and`, `or` and `not`",
    r"\^": "write a power as `**`",
    r"\bis\b": "write `==`, or `missing(x)`",
    r"<>": "write `!=`",
    r"\d{4}-\d\d?-\d": "put a date in quotes",
    r"\d ?%\s*($|[-+*/)])": "write 10% as 0.1",
}


def _convert_boolean_to_text(value: object) -> object:
    return str(value) if isinstance(value, bool) else value


# Not a `type` statement, which pydantic would turn into a named definition in the JSON schema.
ExpressionText = Annotated[str, BeforeValidator(_convert_boolean_to_text), Field(min_length=1)]


class Expression:
    """An expression that is validated against a schema. The constructor raises a ValueError if `text` is invalid.

    It evaluates to a value of `target`, or to a boolean if `target` is None. It may read attributes from `namespaces`.
    """

    def __init__(self, text: str, schema: Schema, namespaces: Sequence[str], target: Attribute | None = None) -> None:
        self.text = text
        self.target = target
        self.references: list[AttributeReference] = []
        self._schema = schema
        self._attributes_by_namespace = {
            namespace: self.get_namespace_attributes(namespace) for namespace in namespaces
        }
        if len(text) > MAX_EXPRESSION_LENGTH:
            raise ValueError(
                f"the expression has {len(text):,} characters; at most {MAX_EXPRESSION_LENGTH:,} are allowed"
            )
        try:
            self.tree = self._resolve_node(self._parse_text(), 0)
            self.check_types()
        except (SyntaxError, RecursionError, MemoryError) as error:
            reason = _find_syntax_hint(text) or getattr(error, "msg", "too deep")
            raise ValueError(f"{quote(text)} is not an expression: {reason}") from None
        except TypeError:
            raise ValueError(f"{quote(text)}: a function has the wrong number of arguments") from None
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{quote(text)}: {error}") from None

    def get_namespace_attributes(self, namespace: str) -> Sequence[Attribute]:
        """Return the attributes that the expression may read as `namespace.NAME`."""
        schema = self._schema
        return {"query": schema.problem, "case": schema.attributes, "solution": schema.solution}[namespace]

    def check_types(self) -> None:
        """Raise a ValueError for an operand of the wrong type, by evaluating no rows."""
        empty_table = Table(self._schema, np.empty((0, len(self._schema.attributes))))
        self.evaluate_cells(lambda _, attribute: empty_table.column(attribute), empty_table, 0)

    def evaluate_cells(self, scope: Scope, table: Table, row_count: int) -> Floats:
        """Return for each row 1 or 0, or a cell of the target encoded by `table`; NaN if the value is unknown."""
        result = evaluate_tree(self.text, self.tree, scope)
        target = self.target
        if target is None:
            cells = result.require_kind("condition")
        elif target.numeric or isinstance(target.type, Boolean):
            cells = result.coerce_literal(target.type).require_kind("number" if target.numeric else "condition")
        else:
            result.require_kind("value")
            cells = map_values(lambda value: table.encode(target, value), result.coerce_literal(target.type))
        return cells if len(cells) == row_count else np.repeat(cells, row_count)

    def _parse_text(self) -> ast.expr:
        """Unquoted text without an attribute reference is a literal of the target's type, if it parses as one."""
        if self.target and not _QUOTE_OR_REFERENCE_PATTERN.search(self.text):
            try:
                ColumnValue.from_literal(self.text).coerce_literal(self.target.type)
                return ast.Constant(self.text)
            except ValueError:
                if self.target.type.name not in ("number", "integer"):
                    raise
        return ast.parse(f"({self.text}\n)", mode="eval").body

    def _resolve_node(self, node: ast.expr, depth: int) -> ast.expr:
        """Return a copy of the tree with its attributes resolved. The cases below are the allowlist of syntax."""
        if depth > MAX_NESTING_DEPTH:
            raise ValueError(f"it is nested more than {MAX_NESTING_DEPTH} deep")

        def resolve_child(child: ast.expr) -> ast.expr:
            return self._resolve_node(child, depth + 1)

        match node:
            case ast.Constant():
                return node
            case ast.Name(id="true" | "false"):
                return ast.Constant(node.id == "true")
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return self._resolve_reference(node)
            case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
                return ast.UnaryOp(op, resolve_child(operand))
            case ast.BinOp() if re.fullmatch(r"\d{4} - \d\d? - \d\d?", text := ast.unparse(node)):
                raise ValueError(f"{text} looks like a date; put a date in quotes")
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return ast.BinOp(resolve_child(left), op, resolve_child(right))
            case ast.BoolOp(op, values):
                return ast.BoolOp(op, list(map(resolve_child, values)))
            case ast.IfExp(test, body, orelse):
                return ast.IfExp(resolve_child(test), resolve_child(body), resolve_child(orelse))
            case ast.Compare(left, [ast.In() | ast.NotIn()] as ops, [ast.List(items) | ast.Tuple(items)]):
                return ast.Compare(resolve_child(left), ops, [ast.List(list(map(resolve_child, items)), ast.Load())])
            case ast.Compare(left, ops, comparators) if all(type(op) in OPERATORS for op in ops):
                return ast.Compare(resolve_child(left), ops, list(map(resolve_child, comparators)))
            case ast.Call(ast.Name(name), arguments, []):
                if name not in FUNCTIONS:
                    raise ValueError(unknown("function", name, FUNCTIONS))
                return ast.Call(node.func, list(map(resolve_child, arguments)), [])
        text = ast.unparse(node)
        message = f"{quote(text)} is not allowed in an expression"
        hint = _find_syntax_hint(text)
        raise ValueError(f"{message}; {hint}" if hint else message)

    def _resolve_reference(self, node: ast.expr) -> AttributeReference:
        path: list[str] = []
        while not isinstance(node, ast.Name):
            match node:
                case ast.Attribute(parent, name) | ast.Subscript(parent, ast.Constant(str(name))):
                    path.insert(0, name)
                    node = parent
                case _:
                    raise ValueError(f"{quote(ast.unparse(node))} is not allowed in an expression")
        if node.id not in self._attributes_by_namespace or not path:
            forms = " or ".join(f"{namespace}.NAME" for namespace in self._attributes_by_namespace)
            raise ValueError(f"unknown name {quote(node.id)}; write an attribute as {forms}, and put text in quotes")
        reference = AttributeReference()
        reference.namespace = node.id
        reference.attribute = self._schema.find(".".join(path), self._attributes_by_namespace[node.id])
        self.references.append(reference)
        return reference


def compile_assignments(
    texts: Mapping[str, str], schema: Schema, namespaces: Sequence[str], option_name: str, *, is_amount: bool = False
) -> list[tuple[Attribute, Expression]]:
    """Compile an option that maps solution attributes to new values or, with `is_amount`, to numeric operands."""
    assignments = []
    for name, text in texts.items():
        try:
            attribute = target = schema.find(name, schema.solution)
            if is_amount:
                if not attribute.numeric:
                    raise ValueError(f"{attribute.name} is a {attribute.type.name}, not a number")
                target = Attribute(attribute.path, Number(), attribute.role, attribute.slot)
            assignments.append((attribute, Expression(text, schema, namespaces, target)))
        except ValueError as error:
            raise ValueError(f"{option_name}: {error}") from None
    return assignments


def _find_syntax_hint(text: str) -> str | None:
    """Return a hint if `text` uses another language's syntax outside its string literals."""
    code = _STRING_LITERAL_PATTERN.sub("''", text)
    return next((hint for pattern, hint in _SYNTAX_HINTS.items() if re.search(pattern, code)), None)
