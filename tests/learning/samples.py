"""Small engines, and seeded tables whose solution follows a known rule."""

import numpy as np

import cbrkit

PROBLEM = {"miles": "number", "year": "integer", "fuel": "category", "noise": "number"}
FUEL_PREMIUMS = {"petrol": 0, "diesel": 100, "hybrid": 3000, "electric": 3100}


def generate_cars(count, seed=0, scatter=300):
    """Price falls with miles and rises with year. `noise` is irrelevant. `scatter` is the price's error."""
    rng = np.random.default_rng(seed)
    miles = rng.lognormal(10.5, 0.6, count).round()
    year = rng.integers(2005, 2024, count)
    fuel = rng.choice(list(FUEL_PREMIUMS), count).tolist()
    price = 40000 - 3000 * np.log(miles) + 300 * (year - 2005) + [FUEL_PREMIUMS[name] for name in fuel]
    price += rng.normal(0, scatter, count)
    verdict = np.where(price > 12500, "dear", "cheap").tolist()
    return {"miles": miles, "year": year, "fuel": fuel, "noise": rng.random(count), "price": price, "verdict": verdict}


def build_car_config(target="price", **overrides):
    return {"problem": PROBLEM, "solution": {target: "number" if target == "price" else "category"}, **overrides}


def load_car_engine(count=300, target="price", **overrides):
    return cbrkit.load(build_car_config(target, **overrides), cases=generate_cars(count))


def load_line_engine(labels, **overrides):
    """Load one case per label, at x = 0, 1, 2, ..."""
    cases = [{"x": x, "y": label} for x, label in enumerate(labels)]
    return cbrkit.load({"problem": {"x": "number"}, "solution": {"y": "category"}, "cases": cases, **overrides})


def load_point_engine(points, labels, k=3, weights="uniform", has_unit_range=True):
    """Load one case per point, with the attributes x0, x1, ..."""
    points = np.asarray(points, float).reshape(len(labels), -1)
    columns = {f"x{index}": column for index, column in enumerate(points.T)}
    declaration = {"type": "number", "range": [0, 1]} if has_unit_range else "number"
    point_config = {
        "problem": dict.fromkeys(columns, declaration),
        "solution": {"y": "category"},
        "retrieve": {"k": k},
        "reuse": {"weights": weights},
    }
    return cbrkit.load(point_config, cases=columns | {"y": list(labels)})


def load_noisy_line_engine(k=3):
    """Load ten cases on a line, of which case 3 is mislabelled."""
    return load_point_engine([0, 1, 2.1, 3.3, 4.6, 7, 8.1, 9.3, 10.6, 12], "aabaabbbbb", k, has_unit_range=False)


def to_records(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def to_queries(columns):
    return [{name: record[name] for name in PROBLEM} for record in to_records(columns)]
