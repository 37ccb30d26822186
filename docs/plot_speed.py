"""Draw docs/images/speed.svg from the first table of docs/benchmarks.md: python docs/plot_speed.py"""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS_DIRECTORY = Path(__file__).parent


def iter_speed_ratios():
    """(table, threads, how many times as fast as the fastest peer)."""
    table = (DOCS_DIRECTORY / "benchmarks.md").read_text(encoding="utf-8").partition("Against the fastest |\n")[2]
    for line in table.partition("\n\n")[0].splitlines()[1:]:
        name, size, _, threads, *_, ratio = (cell.strip(" *×") for cell in line.strip("|").split("|"))
        yield f"{name}, {size}", int(threads), float(ratio)


def main():
    rows, figure = list(iter_speed_ratios()), Figure(figsize=(7.5, 4.6), layout="constrained")
    axes, names = figure.subplots(), list(dict.fromkeys(name for name, _, _ in rows))
    for series_index, (threads, colour) in enumerate(
        zip(sorted({row[1] for row in rows}), ("#1f5fa8", "#8db8e8"), strict=False)
    ):
        points = [
            (names.index(name) + 0.4 * series_index - 0.2, ratio) for name, count, ratio in rows if count == threads
        ]
        bars = axes.barh(*zip(*points, strict=True), height=0.38, color=colour, label=f"threads: {threads}")
        axes.bar_label(bars, fmt="%.1f×", padding=2, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(0.5, 800), xlabel="Times as fast as the fastest exact peer (k = 10)")
    axes.set_yticks(range(len(names)), names)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.invert_yaxis()
    axes.legend(loc="lower right", frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cbrkit"}):
        figure.savefig(DOCS_DIRECTORY / "images/speed.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
