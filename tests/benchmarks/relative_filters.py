"""A batch under a date bound and a radius, against no filter, and against pandas and scikit-learn for each query."""

import time
from functools import partial

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

import cbrkit

CASE_COUNT = 100_000
QUERY_COUNT = 5000
BASELINE_QUERY_COUNT = 30
FEATURES = [f"x{index}" for index in range(6)]
RADII_KM = (0.3, 1, 2, 5, 15, 100)  # the region is about 55 km across
EARTH_RADIUS_KM = 6371.0088
K = 5


def create_sales(row_count, seed):
    random = np.random.default_rng(seed)
    sales = pd.DataFrame(random.random((row_count, len(FEATURES))), columns=FEATURES)
    sales["sold"] = np.datetime64("2010-01-01") + random.integers(0, 3650, row_count).astype("m8[D]")
    sales["latitude"], sales["longitude"] = 42 + random.random(row_count) / 2, -93 + random.random(row_count) * 2 / 3
    sales["location"] = list(zip(sales.latitude, sales.longitude, strict=True))
    return sales


def measure_cpu_seconds(function, repeat_count=3):
    function()
    durations = []
    for _ in range(repeat_count):
        start = time.process_time()
        function()
        durations.append(time.process_time() - start)
    return min(durations)


@threadpool_limits.wrap(1)  # idle threads would add to the baseline's CPU time
def search_with_pandas(sales, queries, radius_km):
    """Return the row numbers of each query's nearest eligible cases by FEATURES."""
    features = sales[FEATURES].to_numpy()
    latitudes, longitudes = np.radians(sales.latitude), np.radians(sales.longitude)
    cosines = np.cos(latitudes)
    results = []
    for query in queries.itertuples():
        latitude, longitude = np.radians(query.location)
        haversines = np.sin((latitudes - latitude) / 2) ** 2
        haversines += cosines * np.cos(latitude) * np.sin((longitudes - longitude) / 2) ** 2
        is_near = haversines <= np.sin(radius_km / EARTH_RADIUS_KM / 2) ** 2
        rows = np.flatnonzero(is_near & (sales.sold < query.sold))
        if len(rows):
            model = NearestNeighbors(n_neighbors=min(K, len(rows)), algorithm="brute").fit(features[rows])
            rows = rows[model.kneighbors([[getattr(query, name) for name in FEATURES]], return_distance=False)[0]]
        results.append(rows.tolist())
    return results


def compare_searches(sales, queries, filter_weight):
    """`filter_weight` is the weight of the date and the place in the similarity. The baseline never compares them."""
    problem = {name: {"type": "number", "range": [0, 1]} for name in FEATURES}
    problem |= {
        "sold": {"type": "date", "weight": filter_weight},
        "location": {"type": "place", "weight": filter_weight},
    }
    engine = cbrkit.load({"problem": problem}, cases=sales[list(problem)])
    table, sample = queries[list(problem)], queries[:BASELINE_QUERY_COUNT]
    unfiltered = measure_cpu_seconds(partial(engine.retrieve_many, table, K)) / QUERY_COUNT
    print(f"\nDate and place with weight {filter_weight}. No filter: {unfiltered * 1e6:.1f} µs")
    print("radius km  cbrkit µs  vs no filter  pandas + scikit-learn µs  speed-up")
    for radius_km in RADII_KM:
        where = ["case.sold < query.sold", f"distance(case.location, query.location) <= {radius_km}"]
        retrieve_batch = partial(engine.retrieve_many, table, K, where=where)
        filtered = measure_cpu_seconds(retrieve_batch) / QUERY_COUNT
        baseline = measure_cpu_seconds(partial(search_with_pandas, sales, sample, radius_km), 1) / len(sample)
        if not filter_weight:
            rows = [[int(id) - 1 for id in ids if id] for ids in retrieve_batch().ids[: len(sample)]]
            assert rows == search_with_pandas(sales, sample, radius_km)
        print(
            f"{radius_km:9}  {filtered * 1e6:9.1f}  {filtered / unfiltered:11.2f}x"
            f"  {baseline * 1e6:24,.0f}  {baseline / filtered:7.0f}x"
        )


def main():
    sales, queries = create_sales(CASE_COUNT, 0), create_sales(QUERY_COUNT, 1)
    print(f"{CASE_COUNT:,} cases, {QUERY_COUNT:,} queries; CPU time per query")
    for filter_weight in (1, 0):
        compare_searches(sales, queries, filter_weight)


if __name__ == "__main__":
    main()
