from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

import cbrkit
from cbrkit.explain import charts

PENGUINS_CONFIG = Path(__file__).parents[2] / "examples/penguins/penguins.yaml"
POINTS = np.random.default_rng(0).random((8, 2))


@pytest.fixture(scope="module")
def engine():
    problem = {name: {"type": "number", "range": [0, 1]} for name in "xy"}
    cases = {"x": POINTS[:, 0], "y": POINTS[:, 1], "t": list("abcdefgh")}
    return cbrkit.load({"problem": problem, "solution": {"t": "category"}, "cases": cases})


def test_regions_with_k_1_are_voronoi_cells(engine):
    axes = charts.regions(engine, "x", "y", k=1).axes[0]
    image = axes.images[0].get_array()
    point_colours = axes.collections[0].get_facecolors()
    left, right, bottom, top = axes.images[0].get_extent()
    centres = (np.arange(len(image)) + 0.5) / len(image)
    pixels = np.dstack(np.meshgrid(left + centres * (right - left), bottom + centres * (top - bottom))).reshape(-1, 2)
    assert np.allclose(image.reshape(-1, 4)[:, :3], point_colours[cdist(pixels, POINTS).argmin(axis=1), :3])


def test_case_map_preserves_planar_distances(engine):
    embedding = charts.case_map(engine).axes[0].collections[0].get_offsets()
    assert pdist(embedding) == pytest.approx(pdist(POINTS) / 2**0.5)


def test_parts_bars_sum_to_the_distances(engine):
    answer = engine.solve({"x": 0.5, "y": 0.2})
    widths = np.array([bar.get_width() for bar in charts.parts(answer).axes[0].patches]).reshape(2, -1)
    assert widths.sum(axis=0) == pytest.approx([match.distance for match in answer.matches])


def test_weights_bars_are_percentages(engine):
    assert [bar.get_width() for bar in charts.weights(engine).axes[0].patches] == [50, 50]


def test_curve_follows_the_measure(engine):
    values, similarities = charts.curves(engine).axes[0].lines[0].get_data()
    assert similarities == pytest.approx(1 - abs(values - values[similarities.argmax()]))


def test_confusion_matrix_counts_every_case():
    engine = cbrkit.load(PENGUINS_CONFIG, cases=PENGUINS_CONFIG.with_suffix(".csv"))
    counts = np.array([int(text.get_text() or 0) for text in charts.confusion(engine).axes[0].texts]).reshape(3, -1)
    assert counts.sum() == 344
    assert counts.trace() / 344 == pytest.approx(engine.evaluate().score)
