"""Checks and fills the partition key of the rows that a table brings to one partition."""

from cbrkit.cases import Attribute
from cbrkit.cases.types.base import is_missing
from cbrkit.io.arrays import RawColumn, factorize_column
from cbrkit.io.parsing.columns import ColumnEncoder
from cbrkit.io.parsing.error_reports import create_row_errors


def apply_partition_key(encoder: ColumnEncoder, columns: dict[Attribute, RawColumn]) -> None:
    """Record an error for each row with another key. In a table of cases, give the key to each row without one."""
    partitioning = encoder.table.schema.partitioning
    if partitioning is None or partitioning.key is None:
        return
    column = columns.get(partitioning.attribute)
    if column is None:
        if encoder.is_case_table and columns:
            columns[partitioning.attribute] = [partitioning.value] * encoder.sheet.rows
        return
    values, inverse = factorize_column(column)
    messages = {}
    for index, value in enumerate(values):
        try:
            partitioning.validate_value(value)
        except ValueError as error:
            messages[index] = str(error)
    indices = (inverse % max(len(values), 1)).tolist()
    encoder.errors += create_row_errors(
        {row: messages[index] for row, index in enumerate(indices) if index in messages}
    )
    if encoder.is_case_table and any(map(is_missing, values)):
        values = [partitioning.value if is_missing(value) else value for value in values]
        columns[partitioning.attribute] = [values[index] for index in indices]
