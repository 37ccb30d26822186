"""Random set attributes, each with a reference implementation of its distance."""

import numpy as np
from scipy.optimize import linear_sum_assignment

METHODS = ["best_partner", "best_partner", "one_to_one", "one_to_one", "best_pair", "worst_pair"]
ITEM_MEASURES = {
    "equality": lambda query_value, case_value: float(query_value == case_value),
    "tree": lambda query_value, case_value: 1 - min((int(query_value[1:]) ^ int(case_value[1:])).bit_length() / 5, 1),
    "asymmetric": lambda query_value, case_value: (3 * int(query_value[1:]) + 7 * int(case_value[1:])) % 23 / 22,
}


def compute_tversky_similarity(query, case, lacking, extra):
    query = set(query)
    case = set(case)
    denominator = len(query & case) + lacking * len(query - case) + extra * len(case - query)
    return len(query & case) / denominator if denominator else float(not query)


def compute_matching_similarity(query, case, compare_items, method, over):
    sizes = {"query": [len(query)], "case": [len(case)], "both": [len(query), len(case)]}
    if not query or not case:
        return float(not any(sizes["both" if method.endswith("pair") else over]))
    pairs = np.array([[compare_items(query_value, case_value) for case_value in case] for query_value in query])
    if method == "one_to_one":
        return pairs[linear_sum_assignment(pairs, maximize=True)].sum() / max(sizes[over])
    means = {"query": pairs.max(axis=1).mean(), "case": pairs.max(axis=0).mean()}
    means["both"] = sum(means.values()) / 2
    return {"best_partner": means[over], "best_pair": pairs.max(), "worst_pair": pairs.min()}[method]


def generate_set_attribute(rng):
    """Return a declaration, a function that generates values, and the reference distance."""
    type_name = rng.choice(["set", "set", "sequence"])
    item_count = rng.choice([4, 30, 300])
    skew = rng.choice([1, 3])
    min_size, max_size = rng.choice([(0, 3), (1, 6), (1, 6), (0, 12), (30, 70)])

    def generate_value():
        items = [f"v{int(item_count * rng.random() ** skew)}" for _ in range(rng.randint(min_size, max_size))]
        return items if type_name == "sequence" else list(dict.fromkeys(items))

    if max_size > 12 or rng.random() < 0.4:
        lacking, extra = rng.choice([(1, 1), (1, 1), (1, 0), (0, 1), (0, 0), (2, 0.1)])
        measure = {"use": "tversky", "lacking": lacking, "extra": extra}
        return (
            {"type": type_name, "measure": measure},
            generate_value,
            lambda query_value, case_value: 1 - compute_tversky_similarity(query_value, case_value, lacking, extra),
        )
    item_measure = rng.choice(list(ITEM_MEASURES))
    method = rng.choice(METHODS)
    over = rng.choice(["query", "case", "both"])
    measure = {
        "use": "matching",
        "method": method,
        "over": over,
        "measure": item_measure if item_measure == "equality" else ITEM_MEASURES[item_measure],
    }
    return (
        {"type": type_name, "measure": measure},
        generate_value,
        lambda query_value, case_value: (
            1 - compute_matching_similarity(query_value, case_value, ITEM_MEASURES[item_measure], method, over)
        ),
    )
