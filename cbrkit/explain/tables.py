"""The table that compares cases with the query: their values, and each attribute's part in their distances."""

from collections.abc import Sequence

from cbrkit.cases import Attribute
from cbrkit.explain.text import (
    DECIMALS,
    TextTable,
    format_query_value,
    format_value,
    round_preserving_sum,
    truncate_text,
)
from cbrkit.retrieve import Match, Matches


def build_comparison_table(
    matches: Matches, listed_matches: Sequence[Match], extra_rows: Sequence[list[str]] = ()
) -> TextTable:
    """Build a table with a column per listed match. Each of `extra_rows` has a label and a cell per match."""
    cases = matches.neighbours.cases
    schema = cases.schema
    ids = [match.case.id for match in listed_matches]
    records = [cases.table.record(cases.row_of(case_id) or 0, schema.attributes) for case_id in ids]
    rounded_parts = [round_preserving_sum(list(match.parts.values())) for match in listed_matches]

    def format_case_values(attribute: Attribute) -> list[str]:
        return [truncate_text(format_value(attribute, record[attribute.name])) for record in records]

    summary_rows = [[attribute.name, "", *format_case_values(attribute)] for attribute in schema.solution]
    summary_rows += [[label, "", *cells] for label, *cells in extra_rows]
    summary_rows.append(["similarity", "", *(_format_decimal(1 - sum(parts)) for parts in rounded_parts)])
    value_rows = []
    part_rows = []
    for index, name in enumerate(listed_matches[0].parts):
        attribute = schema.by_name[name]
        query_value = format_query_value(matches.query, attribute)
        value_rows.append([name, query_value, *format_case_values(attribute)])
        part_rows.append([name, "", *(_format_decimal(parts[index]) for parts in rounded_parts)])
    part_rows.append(["total", "", *(_format_decimal(sum(parts)) for parts in rounded_parts)])
    sections = {"": summary_rows, "Values": value_rows, "Parts of the distance (1 - similarity)": part_rows}
    return TextTable(["case", "query", *ids], sections)


def _format_decimal(value: float) -> str:
    return f"{value:.{DECIMALS}f}" if value else "0"
