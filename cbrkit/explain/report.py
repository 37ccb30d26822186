"""The charts of a case base as one self-contained HTML file without scripts."""

import base64
import os
from collections.abc import Callable
from functools import partial
from html import escape

from cbrkit.core import DataError, QueryError
from cbrkit.core.progress import track_progress
from cbrkit.explain import charts
from cbrkit.explain.chart_specs import REGIONS, ChartSpec, get_report_title, list_chart_specs
from cbrkit.explain.protocols import EngineLike
from cbrkit.explain.text import escape_line
from cbrkit.io.writing import replace_atomically

PAGE_TEMPLATE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #1d2433; background: #f4f6fa; max-width: 76rem; margin: auto; padding: 1.5rem 1rem }}
h1, h2 {{ margin: 0 }} h2 {{ font-size: 1.05rem }} header p, h2 + p {{ color: #5b6475; margin: .2rem 0 1rem }}
main {{ display: grid; gap: 1rem; grid-template-columns: repeat(auto-fit, minmax(min(28rem, 100%), 1fr)) }}
section {{ background: white; border: 1px solid #dfe3eb; border-radius: 10px; padding: 1.2rem; overflow-x: auto; break-inside: avoid }}
.curves, .answer {{ grid-column: 1 / -1 }} img {{ max-width: 100% }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums }} td, th {{ padding: .2rem 1.4rem .2rem 0; border-bottom: 1px solid #edf0f5 }}
</style>
<header><h1>{title}</h1><p>{summary}</p></header>
<main>{sections}</main>
</html>
"""  # noqa: E501
PARTS = ChartSpec("parts", "Parts of the distance", "What keeps each of the query's matches from being exact.")


def write_report(
    engine: EngineLike,
    path: str | os.PathLike[str],
    query: object = None,
    *,
    x: str | None = None,
    y: str | None = None,
) -> None:
    """Write every chart that applies to an engine into one HTML file.

    Args:
        engine: The engine to report on.
        path: The output file. It is replaced atomically.
        query: A query whose answer the report also explains.
        x: The attribute on the horizontal axis of the decision regions. By default, the most informative one.
        y: The attribute on their vertical axis.

    Raises:
        DataError: The engine has no cases.
        QueryError: `query`, `x` or `y` is invalid.
    """
    schema = engine.schema
    cases = engine.cases
    if not len(cases):
        raise DataError("there are no cases to report on")
    sections = []
    draw_functions: dict[ChartSpec, Callable[[], charts.Chart]] = {}
    if query is not None and schema.solution:
        answer = engine.solve(query)
        sections.append(_render_section("answer", "The query", answer.explain()._repr_html_()))
        draw_functions[PARTS] = partial(charts.parts, answer)
    elif query is not None:
        draw_functions[PARTS] = partial(charts.parts, engine.retrieve(query))
    axis_options = {"x": x, "y": y} if x or y else {}
    for spec in list_chart_specs(schema):
        draw_functions[spec] = partial(spec.draw_chart, engine, **(axis_options if spec == REGIONS else {}))
    with track_progress("Drawing", len(draw_functions)) as advance:
        for spec, draw_chart in draw_functions.items():
            try:
                image = base64.b64encode(draw_chart().svg().encode()).decode()
                body = f'<img alt="{escape(spec.title)}" src="data:image/svg+xml;base64,{image}">'
            except (QueryError, DataError) as error:
                if axis_options and spec == REGIONS:
                    raise
                body = f"<p>Not drawn: {_escape_text(error)}.</p>"
            sections.append(_render_section(spec.name, spec.title, f"<p>{escape(spec.caption)}</p>{body}"))
            advance(1)
    summary = f"{len(cases):,} cases with {len(schema.problem)} attributes"
    if schema.solution:
        summary += f", solving for {', '.join(attribute.name for attribute in schema.solution)}"
    page = PAGE_TEMPLATE.format(
        title=_escape_text(get_report_title(engine)), summary=_escape_text(summary), sections="\n".join(sections)
    )
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")


def _escape_text(text: object) -> str:
    return escape(escape_line(text))


def _render_section(css_class: str, heading: str, body: str) -> str:
    return f'<section class="{css_class}"><h2>{escape(heading)}</h2>{body}</section>'
