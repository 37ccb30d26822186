"""What each way to reuse and revise adds to retrieval, by the size of the case base."""

import importlib.util
from functools import partial

import numpy as np

import cbrkit
from tests.benchmarks.timing import format_duration, print_table, time_best, time_once

SIZES = (1_000, 100_000, 1_000_000)
QUERIES, SINGLES, K = 10_000, 200, 10
PROBLEM = {"year": "number", "miles": "number", "power": "number", "fuel": "category"}
DIESEL = {
    "when": "query.fuel == 'diesel' and case.year < query.year",
    "add": {"price": "90 * (query.year - case.year)"},
}
STRATEGIES = {
    "vote, a number": ("price", {}),
    "vote, a class": ("verdict", {}),
    "vote, the median": ("price", {"reuse": {"average": "median"}}),
    "vote, balanced": ("verdict", {"reuse": {"balance": True}}),
    "nearest": ("price", {"reuse": "nearest"}),
    "suggest": ("verdict", {"reuse": "suggest"}),
    "adapt by scale": ("price", {"reuse": {"adapt": {"use": "scale", "by": "power"}}}),
    "adapt by a rule": ("price", {"reuse": {"adapt": DIESEL}}),
    "local_linear": ("price", {"reuse": "local_linear"}),
    "a constraint that holds": ("price", {"revise": {"require": "solution.price < 900 * query.power"}}),
    "a constraint that repairs 1 in 2": (
        "price",
        {"revise": {"require": "solution.price <= 14000", "repair": {"price": 14000}}},
    ),
}


def generate_cars(count, seed):
    rng = np.random.default_rng(seed)
    year, miles, power = rng.integers(2000, 2025, count) * 1.0, rng.uniform(0, 2e5, count), rng.uniform(50, 250, count)
    price = 500 * (year - 2000) - miles / 50 + 66 * power + rng.normal(0, 500, count)
    columns = {
        "year": year,
        "miles": miles,
        "power": power,
        "fuel": rng.choice(["petrol", "diesel", "electric"], count),
    }
    return columns | {"price": price, "verdict": np.where(price < 14000, "buy", "skip")}


def load_engine(cases, solution, overrides):
    types = {solution: "number" if solution == "price" else "category"}
    return cbrkit.load({"problem": PROBLEM, "solution": types, "retrieve": {"k": K}, **overrides}, cases=cases)


def iter_strategy_rows(size, queries):
    cases = generate_cars(size, 0)
    singles = [{name: queries[name][index].item() for name in PROBLEM} for index in range(SINGLES)]
    for name, (solution, overrides) in STRATEGIES.items():
        engine = load_engine(cases, solution, overrides)
        retrieval, batch = (
            time_best(partial(call, queries), 0.15) for call in (engine.retrieve_many, engine.solve_many)
        )
        single = time_best(lambda engine=engine: [engine.solve(query) for query in singles], 0.1)
        yield name, format_duration(single / SINGLES), format_duration(batch / QUERIES), f"{batch / retrieval:.2f}"


def iter_inducer_rows(queries):
    for name in ("c45", "id3", "naive_bayes"):
        load_engine(generate_cars(100, 0), "verdict", {"reuse": name}).solve_many(queries)  # compiles
        engines = (load_engine(generate_cars(size, 0), "verdict", {"reuse": name}) for size in SIZES)
        yield name, *(format_duration(time_once(partial(engine.config.reuse.bind, engine.cases))) for engine in engines)


def main():
    cbrkit.set_threads(1)
    queries = {name: column for name, column in generate_cars(QUERIES, 1).items() if name in PROBLEM}
    for size in SIZES:
        header = ["", "`solve`", "`solve_many`, a query", "against `retrieve_many`"]
        print_table(f"Reuse and revise: {size:,} cases, k = {K}, one thread", header, iter_strategy_rows(size, queries))
    if importlib.util.find_spec("cbrkit_inducers"):
        print_table("Learning a model of all cases", ["", *(f"{size:,}" for size in SIZES)], iter_inducer_rows(queries))
