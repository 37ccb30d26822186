"""Attribute types, the schema, encoded tables and the case base."""

from cbrkit.cases.arrow import ArrowArray
from cbrkit.cases.attribute import Attribute, Role
from cbrkit.cases.bound_model import BoundModel
from cbrkit.cases.case_base import Case, CaseBase, UnknownCase
from cbrkit.cases.codec import PlainValueSpec
from cbrkit.cases.derived.inputs import Definition
from cbrkit.cases.filters import Condition, Filter
from cbrkit.cases.filters.clauses import Pairs
from cbrkit.cases.ids import IdRegistry
from cbrkit.cases.notes import NoteChanges, Notes
from cbrkit.cases.schema import Schema
from cbrkit.cases.storage import CellRows, RowStorage
from cbrkit.cases.table import Column, Query, Table
from cbrkit.cases.types.base import AttributeType, Quantity, String, Text, Value
from cbrkit.cases.types.collections import Interval, Place, Position, Series, Set, Span, Vector
from cbrkit.cases.types.graphs import Graph
from cbrkit.cases.types.scalars import Boolean, Category, Integer, Number, Ordinal
from cbrkit.cases.types.temporal import Date, DateTime, Duration, Time
from cbrkit.cases.vocabulary import Vocabulary

__all__ = [
    "ArrowArray",
    "Attribute",
    "AttributeType",
    "Boolean",
    "BoundModel",
    "Case",
    "CaseBase",
    "Category",
    "CellRows",
    "Column",
    "Condition",
    "Date",
    "DateTime",
    "Definition",
    "Duration",
    "Filter",
    "Graph",
    "IdRegistry",
    "Integer",
    "Interval",
    "NoteChanges",
    "Notes",
    "Number",
    "Ordinal",
    "Pairs",
    "Place",
    "PlainValueSpec",
    "Position",
    "Quantity",
    "Query",
    "Role",
    "RowStorage",
    "Schema",
    "Series",
    "Set",
    "Span",
    "String",
    "Table",
    "Text",
    "Time",
    "UnknownCase",
    "Value",
    "Vector",
    "Vocabulary",
]
