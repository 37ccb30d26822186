"""The CPU time of `evaluate` by leave-one-out, by group and by time, as the number of cases grows."""

import time

import numpy as np

import cbrkit

CASE_COUNTS = (10_000, 100_000)
CONFIG = {"problem": dict.fromkeys("abcd", "number"), "solution": {"y": "number"}}
VARIANTS = {
    "leave-one-out": {},
    "group": {"evaluation": {"group": "customer"}},
    "time, 60 values": {"evaluation": {"time": "month"}},
    "time, all distinct": {"evaluation": {"time": "second"}},
    "time, also compared": {"evaluation": {"time": "a"}},
    "time, additive": {"evaluation": {"time": "second"}, "reuse": {"adapt": "additive"}},
    "group and time": {"evaluation": {"group": "customer", "time": "second"}},
}


def generate_cases(count):
    rng = np.random.default_rng(0)
    columns = {name: rng.random(count) for name in [*CONFIG["problem"], "second"]}
    return columns | {
        "y": columns["a"] + columns["b"] + rng.normal(0, 0.1, count),
        "month": rng.integers(60, size=count),
        "customer": rng.integers(count // 5, size=count),
    }


def measure_evaluation(variant, count):
    engine = cbrkit.load(CONFIG | variant, cases=generate_cases(count))
    start = time.process_time()
    engine.evaluate()
    return time.process_time() - start


def main():
    print(f"{'CPU seconds':22}", *(f"{count:>9,}" for count in CASE_COUNTS))
    for name, variant in VARIANTS.items():
        measure_evaluation(variant, 500)  # loads the kernels
        print(f"{name:22}", *(f"{measure_evaluation(variant, count):9.2f}" for count in CASE_COUNTS), flush=True)


if __name__ == "__main__":
    main()
