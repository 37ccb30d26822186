"""The CPU time of a batch's notices and evidence, and of the recommendation queries."""

import time

import numpy as np

import cbrkit

CASE_COUNT = 100_000
QUERY_COUNT = 100_000
NUMBER_NAMES = [f"x{index}" for index in range(6)]


def create_columns(row_count, seed):
    generator = np.random.default_rng(seed)
    columns = {name: generator.normal(size=row_count) for name in NUMBER_NAMES}
    colours = generator.choice(["red", "green", "blue"], row_count)
    return columns | {"colour": colours, "price": columns["x0"] + generator.normal(size=row_count)}


def print_cpu_time(label, function):
    """Print the time of the second call, so that compilation and calibration are not counted."""
    function()
    start = time.process_time()
    function()
    print(f"{label:45}{1000 * (time.process_time() - start):8.1f} ms")


def main():
    problem = dict.fromkeys(NUMBER_NAMES, "number") | {"colour": "category"}
    engine = cbrkit.load({"problem": problem, "solution": {"price": "number"}}, cases=create_columns(CASE_COUNT, 0))
    queries = create_columns(QUERY_COUNT, 1)
    print(f"{CASE_COUNT:,} cases, {QUERY_COUNT:,} queries")
    print_cpu_time("solve_many", lambda: engine.solve_many(queries))
    print_cpu_time("solve_many, row_notices", lambda: engine.solve_many(queries).row_notices)
    print_cpu_time("solve_many, to_table", lambda: engine.solve_many(queries).to_table())
    query = dict.fromkeys(NUMBER_NAMES, 0.0) | {"x0": "0..1", "colour": ["red", "blue"]}
    print_cpu_time("one retrieve with two preferences", lambda: engine.retrieve(query))
    print_cpu_time("one retrieve_similar", lambda: engine.retrieve_similar("1", where="case.price < query.price"))
    where = {name: {"gt": 2} for name in NUMBER_NAMES}
    print_cpu_time("suggest_relaxations of six conditions", lambda: engine.suggest_relaxations(where=where))


if __name__ == "__main__":
    main()
