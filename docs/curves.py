"""Draw images/curves.svg from the measures themselves: `python docs/curves.py`."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import cbrkit

QUERY = 50
MEASURES = {
    "linear, max: 40": {"use": "linear", "max": 40},
    "linear, max: 40, tolerance: 10": {"use": "linear", "max": 40, "tolerance": 10},
    "less_is_better, max: 40": {"use": "less_is_better", "max": 40},
    "more_is_better, max: 40": {"use": "more_is_better", "max": 40},
    "polynomial, max: 40, power: 3": {"use": "polynomial", "max": 40, "power": 3},
    "step, max: 20": {"use": "step", "max": 20},
    "exponential, half: 10": {"use": "exponential", "half": 10},
    "sigmoid, half: 20": {"use": "sigmoid", "half": 20},
    "curve, -40: 0.6, 0: 1, 10: 0.3, 40: 0": {"use": "curve", "points": {-40: 0.6, 0: 1, 10: 0.3, 40: 0}},
    "sides, below: 0.8, above: sigmoid": {"use": "sides", "below": 0.8, "above": "sigmoid"},
    "ratio": "ratio",
    "cyclic, period: 40": {"use": "cyclic", "period": 40},
}

values = np.arange(1, 201) / 2
plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "curves", "font.size": 8})
figure, grid = plt.subplots(3, 4, figsize=(10, 5), sharex=True, sharey=True, layout="constrained")
for axes, (title, measure) in zip(grid.flat, MEASURES.items(), strict=True):
    engine = cbrkit.load({"problem": {"x": {"type": "number", "measure": measure}}}, cases={"x": values})
    points = sorted(
        (match.case.problem["x"], match.similarity) for match in engine.retrieve({"x": QUERY}, k=len(values))
    )
    axes.plot(*zip(*points, strict=True))
    axes.set_title(title, fontsize=8)
figure.supxlabel(f"the case's value, for the query {QUERY}")
figure.supylabel("similarity")
figure.savefig(Path(__file__).with_name("images") / "curves.svg", metadata={"Date": None, "Creator": None})
