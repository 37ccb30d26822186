"""The figure class and the style that all charts share."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from cbrkit.core import Lock

ACCENT = "#2456d6"
GREY = "#9aa3b2"
TEXT_COLOUR = "#1d2433"
PALETTE = (ACCENT, "#e08a00", "#0b9673", "#c8468c", "#56b4e9", "#7a4fd0", "#c4440f", "#8a9a1b", "#6b4a2f")
STYLE: Any = {
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "text.color": TEXT_COLOUR,
    "axes.labelcolor": TEXT_COLOUR,
    "axes.edgecolor": "#c5cbd6",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": "#5b6475",
    "ytick.color": "#5b6475",
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser has glyphs for more scripts
    "svg.hashsalt": "cbrkit",
}

_style_lock = Lock()  # matplotlib's settings are global


class Chart(Figure):
    """A matplotlib `Figure` that can also render itself as SVG."""

    def svg(self) -> str:
        """Return the chart as an SVG document. Equal charts give equal text."""
        buffer = io.StringIO()
        with _style_lock, matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.savefig(buffer, format="svg", dpi=130, metadata={"Date": None})
        return buffer.getvalue()

    def _repr_svg_(self) -> str:
        return self.svg()


@contextmanager
def create_chart(width: float = 6.4, height: float = 4.2) -> Iterator[Chart]:
    """Yield an empty chart, with its size in inches. The style applies inside the block."""
    with _style_lock, matplotlib.rc_context(STYLE):
        yield Chart(figsize=(width, height), layout="constrained")
