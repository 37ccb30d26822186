"""The `ask` command, which prompts for one attribute at a time."""

import math
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from cbrkit.cli.arguments import Format, FormatOption, PairsArgument, inject_local_engine, parse_values
from cbrkit.cli.console import escape_control_characters, print_to_stderr
from cbrkit.cli.query import ExplainOption, KOption, ProfileOption, WeightOption, WhereOption, parse_query_options

if TYPE_CHECKING:
    from cbrkit.cases import Attribute
    from cbrkit.engine import Engine, QueryOptions
    from cbrkit.retrieve.questions import Question

commands = typer.Typer()

MAX_EXAMPLES = 12
MAX_NUMERIC_EXAMPLES = 3
MAX_EXAMPLE_LENGTH = 40


@commands.command("ask")
@inject_local_engine
def ask_questions(
    engine: Engine,
    pairs: PairsArgument = None,
    doubt: Annotated[
        float,
        typer.Option(min=0, max=1, help="Stop once the probability that two leading cases disagree is below this."),
    ] = 0.02,
    k: KOption = None,
    weight: WeightOption = None,
    where: WhereOption = None,
    profile: ProfileOption = None,
    explain: ExplainOption = False,
    format: FormatOption = Format.table,
) -> None:
    """Reach an answer with the fewest questions. NAME=VALUE sets the values that are already known."""
    from cbrkit.cli import results

    query = parse_values(engine, pairs)
    options = parse_query_options(engine, weight, where, profile)
    prompted_attributes = []
    print_to_stderr("An empty line skips a question; the end of input (Ctrl-D) ends the dialogue.")
    with suppress(EOFError):
        for question in _list_filter_questions(engine, query, options):
            query |= _prompt_for_value(engine, question)
    inquiry = engine.inquire(query, k, **options)
    while inquiry.questions and (inquiry.doubt >= doubt or not query):
        question = inquiry.questions[0]
        try:
            query |= _prompt_for_value(engine, question)
        except EOFError:
            print_to_stderr("")
            break
        prompted_attributes.append(question.attribute)
        inquiry = engine.inquire(query, k, skip=prompted_attributes, **options)
    if engine.schema.solution:
        results.print_answer(engine.solve(query, k, **options), format, explain)
    else:
        results.print_matches(engine.retrieve(query, k, **options), format, explain)


def _list_filter_questions(engine: Engine, query: dict[str, object], options: QueryOptions) -> list[Question]:
    """Return a question for each value that the filter reads and `query` lacks."""
    from cbrkit.io.parsing.derived_columns import add_inputs
    from cbrkit.retrieve.questions import Question

    cycle, request = engine.context.prepare_request(None, options, solving=False)
    cases, derivations = cycle.cases, engine.schema.derivations
    cells = engine.context.parse_query(query, cases, request.where, is_partial=True).table.cells[0]
    filter_inputs = request.where.query_attributes if request.where else ()
    absent_inputs = [attribute for attribute in filter_inputs if math.isnan(cells[attribute.slot])]
    questions = []
    for attribute in add_inputs(engine.schema, absent_inputs):
        if math.isnan(cells[attribute.slot]) and not (derivations and attribute in derivations):
            values = cases.table.column(attribute, cases.rows[:MAX_EXAMPLES]).distinct()[0].values()
            questions.append(Question(attribute.name, 0.0, 0.0, tuple(value for value in values if value is not None)))
    return questions


def _prompt_for_value(engine: Engine, question: Question) -> dict[str, object]:
    """Prompt until the input is empty or a valid value. A label that no case has is treated as a typo."""
    from cbrkit.cases import Category
    from cbrkit.core import QueryError, unknown
    from cbrkit.io.parsing.user_input import normalize_text

    attribute = engine.schema.by_name[question.attribute]
    prompt = escape_control_characters(f"{attribute.name} (such as {_format_examples(attribute, question)})? ")
    while True:
        print(prompt, end="", file=sys.stderr, flush=True)
        try:
            value = normalize_text(input(), attribute, engine.cases, engine.config.read)
            encoded_value = engine.cases.table.query({attribute.name: value}, [attribute]).table.cells[
                0, attribute.slot
            ]
        except QueryError as error:
            print_to_stderr(error)
            continue
        if encoded_value < 0 and isinstance(attribute.type, Category):
            print_to_stderr(unknown(attribute.name, value, engine.cases.table.vocabularies[attribute.slot].values))
            continue
        return {} if math.isnan(encoded_value) else {attribute.name: value}


def _format_examples(attribute: Attribute, question: Question) -> str:
    count = MAX_NUMERIC_EXAMPLES if attribute.numeric else MAX_EXAMPLES
    values = attribute.type.declared()[:MAX_EXAMPLES] or question.values[:count]
    return ", ".join(str(attribute.type.plain(value))[:MAX_EXAMPLE_LENGTH].removesuffix(".0") for value in values)
