"""The charts of the report and the workbench. Listing them needs no matplotlib."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cbrkit.cases import Schema
from cbrkit.core import QueryError, unknown
from cbrkit.explain.axis_attributes import list_axis_attributes
from cbrkit.explain.protocols import EngineLike

if TYPE_CHECKING:
    from cbrkit.explain.charts import Chart


@dataclass(frozen=True)
class ChartSpec:
    """A chart's name and the text that accompanies it."""

    name: str
    """The name of its function in `cbrkit.explain.charts`."""
    title: str
    caption: str

    def draw_chart(self, engine: EngineLike, **options: object) -> Chart:
        """Call the chart's function with `options` as keyword arguments."""
        from cbrkit.explain import charts  # needs the `charts` extra

        chart: Chart = getattr(charts, self.name)(engine, **options)
        return chart


CASE_MAP = ChartSpec("case_map", "Map of the cases", "Cases that the engine finds similar lie close together.")
REGIONS = ChartSpec("regions", "Decision regions", "The answer to a query that gives only these two attributes.")
CONFUSION = ChartSpec("confusion", "Answers against the truth", "Each case is solved without itself.")
SCORE_BY_K = ChartSpec("score_by_k", "Score against k", "How well it answers with fewer or more neighbours.")
WEIGHTS = ChartSpec("weights", "Weights", "How much each attribute counts.")
CURVES = ChartSpec("curves", "Measures", "How similar a case's value is to the query's, for each attribute.")


def get_report_title(engine: EngineLike) -> str:
    """Return the config's name, or else the stem of its file name, followed by the key of a partition."""
    path, key = engine.context.resolved_config.path, engine.schema.partition_key
    name = engine.config.name or (path.stem if path else "cases")
    return name if key is None else f"{name}: {key}"


def list_chart_specs(schema: Schema) -> list[ChartSpec]:
    """Return the charts that apply to `schema`."""
    specs = [CASE_MAP]
    if schema.solution:
        if len(list_axis_attributes(schema)) > 1:
            specs.append(REGIONS)
        specs += [CONFUSION, SCORE_BY_K]
    return [*specs, WEIGHTS, CURVES]


def find_chart_spec(schema: Schema, name: str) -> ChartSpec:
    """Return the chart called `name`, or raise QueryError if it does not apply to `schema`."""
    specs_by_name = {spec.name: spec for spec in list_chart_specs(schema)}
    if name not in specs_by_name:
        raise QueryError(unknown("chart", name, specs_by_name))
    return specs_by_name[name]
