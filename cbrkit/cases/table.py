"""Typed rows encoded as one float matrix: the representation of cases, queries and solutions."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.codec import PlainValueSpec
from cbrkit.cases.schema import Schema
from cbrkit.cases.types.base import Value
from cbrkit.cases.types.scalars import Number
from cbrkit.cases.vocabulary import Vocabulary
from cbrkit.core import Bools, Floats, Ints, Objects, QueryError, fold, objects

MAX_CACHED_SPELLINGS = 2**15
_IMMUTABLE_TYPES = (str, bool, int, float, frozenset)


class LazyValues:
    """A column of query values held as arrays. It fills `indices` of `Table.unseen_values`, and decodes on demand."""

    def __init__(self, indices: range, arrays: object, create_value: Callable[[int], Value]) -> None:
        self.indices = indices
        self.arrays = arrays
        self._create_value = create_value
        self._cached_values: dict[int, Value] = {}

    def get_value(self, index: int) -> Value:
        """Return the value for `index` of `Table.unseen_values`."""
        if index in self._cached_values:
            return self._cached_values[index]
        return self._cached_values.setdefault(index, self._create_value(index - self.indices.start))

    def __reduce__(self) -> tuple[object, ...]:
        values = [self.get_value(index) for index in self.indices]
        return LazyValues, (self.indices, None, values.__getitem__)


class Table:
    """A matrix with a row per case or query and a column per attribute, without a Python object per row.

    A cell is a quantity's number, a value's code, or NaN if the value is missing. A value that is not in its
    vocabulary gets a negative code that is valid only within this table.

    Args:
        schema: The attributes.
        cells: A float64 array of shape (rows, attributes).
        vocabularies: The vocabulary of each attribute. By default, new ones.
        unseen_values: The values with negative codes: that of `code` is `unseen_values[~code]`.

    Example:
        >>> table = engine.cases.table
        >>> table.record(0, table.schema.attributes)
        {'area': 40.0, 'band': 'low'}
    """

    __slots__ = ("cells", "schema", "unseen_values", "vocabularies")

    def __init__(
        self,
        schema: Schema,
        cells: Floats,
        vocabularies: Sequence[Vocabulary] | None = None,
        unseen_values: list[Value] | None = None,
    ) -> None:
        self.schema = schema
        self.cells = cells
        self.vocabularies = vocabularies or [Vocabulary(attribute.type) for attribute in schema.attributes]
        self.unseen_values = [] if unseen_values is None else unseen_values

    def __len__(self) -> int:
        return len(self.cells)

    def blank(self, rows: int) -> Table:
        """Return a table with the same vocabularies and `rows` rows of missing values."""
        return Table(self.schema, np.full((rows, self.cells.shape[1]), np.nan), self.vocabularies)

    def take(self, rows: Ints | Bools | slice) -> Table:
        """Return a table of the selected `rows`, with the same codes."""
        return Table(self.schema, self.cells[rows], self.vocabularies, self.unseen_values)

    def column(self, attribute: Attribute | str, rows: Ints | slice = slice(None)) -> Column:
        """Select one attribute.

        Args:
            attribute: The attribute or its name.
            rows: The rows to include. By default, all.

        Returns:
            The attribute's cells in these rows.

        Raises:
            ValueError: The name is unknown.
        """
        if isinstance(attribute, str):
            attribute = self.schema.find(attribute)
        return Column(self, attribute, self.cells[rows, attribute.slot])

    def encode(self, attribute: Attribute, given: object, *, add: bool = False) -> float:
        """Parse and encode one input.

        Args:
            attribute: The attribute of the input.
            given: Text or a Python object.
            add: Whether a new value is added to the vocabulary instead of getting a negative code.

        Returns:
            The cell.

        Raises:
            ValueError: `given` is invalid. The message states what is allowed.
            PluginError: The attribute's type raised another exception.
        """
        if attribute.numeric:
            try:
                cell: float = attribute.type.to_cell(given)  # type: ignore[attr-defined]
            except ValueError:
                raise
            except Exception as error:
                raise attribute.blame(error) from error
            if add and cell == cell and (verbatim_values := self.vocabularies[attribute.slot].verbatim_values):
                verbatim_values.add_value(cell, attribute.read(given))
            return cell
        vocabulary = self.vocabularies[attribute.slot]
        spelling = given if type(given) is str else None
        if spelling is not None and spelling in vocabulary.spellings:
            return vocabulary.spellings[spelling]

        value = attribute.read(given)
        is_blank = spelling is not None and not spelling.strip()
        if value is None or (is_blank and not add and attribute.role == "problem"):
            return math.nan
        if vocabulary.values:
            attribute.type.check_beside(value, vocabulary.values[0])
        code = vocabulary.add_value(value) if add else vocabulary.find_code(value)
        if code is None:
            self.unseen_values.append(value)
            return -len(self.unseen_values)
        if spelling is not None and not is_blank and len(vocabulary.spellings) < MAX_CACHED_SPELLINGS:
            vocabulary.spellings[spelling] = code
        return code

    def decode(self, attribute: Attribute, cell: float) -> Value:
        """Decode one cell.

        Args:
            attribute: The attribute of the cell.
            cell: A number, a code or NaN.

        Returns:
            The value, or None if it is missing. It is shared with the table, so do not modify it.
        """
        if cell != cell:
            return None
        if attribute.numeric:
            if verbatim_values := self.vocabularies[attribute.slot].verbatim_values:
                return verbatim_values.get_value(cell)
            return attribute.type.from_number(cell)  # type: ignore[attr-defined]
        if cell >= 0:
            return self.vocabularies[attribute.slot].values[int(cell)]
        index = ~int(cell)
        value = self.unseen_values[index]
        return value.get_value(index) if type(value) is LazyValues else value

    def add_lazy_values(self, codes: Ints, arrays: object, create_value: Callable[[int], Value]) -> Floats:
        """Encode a column of query values without creating a Python object for each.

        Args:
            codes: Each value's code in the vocabulary, or -1 if it has none.
            arrays: The values in the array form that `Column.get_lazy_arrays` is to return, or None.
            create_value: Returns the value at an index of the column.

        Returns:
            The cells of the column.
        """
        start = len(self.unseen_values)
        stop = start + len(codes)
        self.unseen_values += [LazyValues(range(start, stop), arrays, create_value)] * len(codes)
        return np.where(codes < 0, -1.0 - np.arange(start, stop), codes)

    def record(self, row: int, attributes: Iterable[Attribute]) -> dict[str, Value]:
        """Decode one row.

        Args:
            row: The row index.
            attributes: The attributes to decode.

        Returns:
            The values by attribute name. Mutable values are copies.
        """
        cells = self.cells[row].tolist()
        record = {}
        for attribute in attributes:
            cell = cells[attribute.slot]
            if cell == cell and type(attribute.type) is Number:
                record[attribute.name] = cell
                continue
            value = self.decode(attribute, cell)
            is_immutable = value is None or type(value) in _IMMUTABLE_TYPES
            record[attribute.name] = value if is_immutable else copy.deepcopy(value)
        return record

    def encode_plain_values(
        self, cells: list[float], record: Mapping[str, object], specs: Mapping[str, PlainValueSpec]
    ) -> list[tuple[str, Value]]:
        """Encode the values that need no parsing: numbers within their limits, and known spellings.

        Args:
            cells: The row to write into.
            record: Inputs by attribute name.
            specs: `Schema.plain_values`, or a part of it.

        Returns:
            The remaining names and inputs, to be passed to `encode`.
        """
        return self.schema.codec.encode_plain_values(cells, record, specs, self.vocabularies)

    def query(self, given: object, filter_inputs: Sequence[Attribute] = ()) -> Query:
        """Parse one query with this table's vocabularies.

        Args:
            given: Anything that `Schema.flatten` accepts. The id, solution and info columns are ignored, except the
                inputs of derived attributes.
            filter_inputs: Further attributes to parse, which a filter reads of the query.

        Returns:
            The query.

        Raises:
            QueryError: A name is unknown or repeated, or a value is invalid.

        Example:
            >>> engine.cases.table.query({"area": "72", "band": "low"})
            {'area': 72.0}
        """
        schema = self.schema
        query_table = Table(schema, self.cells, self.vocabularies)
        cells = [*schema.missing_cells]
        extra_inputs = schema.derivations.query_inputs if schema.derivations else ()
        if filter_inputs:
            sources = schema.derivations.list_inputs(filter_inputs) if schema.derivations else ()
            extra_inputs = (*extra_inputs, *filter_inputs, *sources)
        ignored_names = []
        number_texts = []
        verbatim_values = {}
        items: Iterable[tuple[str, object]]
        try:
            if type(given) is dict and schema.is_flat:
                items = schema.codec.encode_plain_values(cells, given, schema.codec.problem_specs, self.vocabularies)
            else:
                items = schema.flatten(given)
            for name, value in items:
                attribute = schema.by_name.get(name) or schema.get(name)
                if attribute is None and not (schema.id and fold(str(name)) == fold(schema.id)):
                    schema.find(name, schema.problem)  # raises the error that lists the allowed names
                if attribute is None or (attribute.role != "problem" and attribute not in extra_inputs):
                    ignored_names.append(name)
                    continue
                if not math.isnan(cells[attribute.slot]):
                    raise ValueError(f"{attribute.name}: it is given twice")
                if isinstance(value, str) and (attribute.numeric or attribute in extra_inputs):
                    number_texts.append((attribute, value))
                try:
                    cells[attribute.slot] = query_table.encode(attribute, value)
                except ValueError as error:
                    raise ValueError(f"{attribute.name}: {error}") from None
                if self.vocabularies[attribute.slot].verbatim_values and attribute.role == "problem":
                    verbatim_values[attribute.name] = attribute.read(value)
            query_table.cells = np.array([cells], np.float64)
            if schema.derivations:
                schema.derivations.derive_row(query_table, (*schema.problem, *extra_inputs))
        except ValueError as error:
            raise QueryError(str(error)) from None
        return Query(query_table, ignored_names, verbatim_values, number_texts)


@dataclass(frozen=True)
class Column:
    """One attribute's cells in some rows of a table.

    Example:
        >>> engine.cases.column("band").take(slice(2, 4)).values().tolist()
        ['low', 'high']
    """

    table: Table
    attribute: Attribute
    cells: Floats

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: Ints | Bools | slice) -> Column:
        """Return a column of the selected `rows`."""
        return Column(self.table, self.attribute, self.cells[rows])

    def get_lazy_arrays(self) -> tuple[Any, Ints] | None:
        """Return the array form of the values with negative codes, and the index of each in it.

        The result is None unless one call of `Table.add_lazy_values` added all these values, with arrays.
        """
        indices = ~self.cells[self.cells < 0].astype(np.int64)
        if not len(indices):
            return None
        values = self.table.unseen_values[indices.min()]
        if type(values) is not LazyValues or values.arrays is None or int(indices.max()) not in values.indices:
            return None
        return values.arrays, indices - values.indices.start

    def distinct(self) -> tuple[Column, Ints]:
        """Return a column of the distinct values, and each row's index in that column."""
        cells, inverse = np.unique(self.cells, return_inverse=True)
        return Column(self.table, self.attribute, cells), inverse

    def values(self) -> Objects:
        """Return the values as an object array, with None for a missing value."""
        distinct, inverse = self.distinct()
        return objects([self.table.decode(self.attribute, cell) for cell in distinct.cells.tolist()])[inverse]

    def array(self) -> Objects:
        """Return a float array with NaN for a missing value if the values are floats, else the result of `values`."""
        return self.cells.copy() if self.attribute.type.python_type is float else self.values()


class Query(Mapping[str, Value]):
    """One parsed query: a mapping of its problem attributes that are not missing. Create one with `Table.query`.

    Example:
        >>> query = engine.cases.table.query({"area": 72, "band": "low"})
        >>> query["area"], query.ignored
        (72.0, ['band'])
    """

    def __init__(
        self,
        table: Table,
        ignored: Sequence[str] = (),
        verbatim_values: Mapping[str, Value] | None = None,
        number_texts: Sequence[tuple[Attribute, str]] = (),
    ) -> None:
        self.table = table
        """The query as a table of one row."""
        self.ignored = ignored
        """The names in the input that belong to the id, the solution or the info columns."""
        self.number_texts = number_texts
        """The inputs of numeric attributes that were text."""
        self._verbatim_values = verbatim_values

    @cached_property
    def _values(self) -> dict[str, Value]:
        record = self.table.record(0, self.table.schema.problem)
        if self._verbatim_values:
            record |= self._verbatim_values
        return {name: value for name, value in record.items() if value is not None}

    def __getitem__(self, name: str) -> Value:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)
