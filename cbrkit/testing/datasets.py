"""The synthetic case base on which the phases' plugins are checked."""

import random
from typing import Any

FUELS = ("petrol", "diesel", "electric")
CONDITIONS = ("poor", "fair", "good")
SOLUTION_TYPES = {"price": "number", "verdict": "category"}
DISTINCT_CAR_COUNT = 76
DUPLICATE_CAR_COUNT = 4
MISSING_VALUE_PERIOD = 13


def cars(*solution: str) -> dict[str, Any]:
    """Build a config with 80 synthetic used cars. Some have equal problems, and some a missing value.

    Args:
        *solution: The solution attributes: `price`, `verdict`, both or none.

    Returns:
        A mapping for `cbrkit.load`.

    Example:
        >>> list(cars("price")["problem"]), cars("price")["solution"]
        (['year', 'miles', 'fuel', 'condition'], {'price': 'number'})
    """
    rng = random.Random(0)
    cases = [_generate_car(rng, (index + 1) % MISSING_VALUE_PERIOD == 0) for index in range(DISTINCT_CAR_COUNT)]
    duplicates = [case | {"price": case["price"] + 500} for case in cases[:DUPLICATE_CAR_COUNT]]
    condition = {"type": "ordinal", "values": CONDITIONS}
    return {
        "cases": cases + duplicates,
        "problem": {"year": "integer", "miles": "number", "fuel": "category", "condition": condition},
        "solution": {name: SOLUTION_TYPES[name] for name in solution},
    }


def _generate_car(rng: random.Random, has_missing_value: bool) -> dict[str, Any]:
    age = rng.randrange(15)
    miles = rng.randrange(5, 200) * 1000
    condition_rank = rng.randrange(3)
    price = round(17_000 - 500 * age - miles / 40 + 1000 * condition_rank + rng.uniform(-900, 900))
    problem: dict[str, object] = {
        "year": 2024 - age,
        "miles": miles,
        "fuel": rng.choice(FUELS),
        "condition": CONDITIONS[condition_rank],
    }
    if has_missing_value:
        problem[rng.choice(list(problem))] = None
    return problem | {"price": price, "verdict": "buy" if price + rng.gauss(0, 900) > 12_000 else "skip"}
