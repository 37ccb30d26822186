"""The seeds of the randomized tests."""

import os

import pytest

FAST_SEED_COUNT = 2


def list_seeds(default_count):
    """Return CBRKIT_TEST_SEEDS or `default_count` seeds as parameters, all but the first few marked as slow."""
    count = int(os.environ.get("CBRKIT_TEST_SEEDS", default_count))
    return [pytest.param(seed, marks=() if seed < FAST_SEED_COUNT else pytest.mark.slow) for seed in range(count)]
