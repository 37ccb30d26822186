"""What each measure costs in a batch at 100,000 cases, beside three numbers and a category."""

import time
from itertools import chain

import networkx as nx
import numpy as np

import cbrkit
from tests.benchmarks.timing import format_duration, print_table, time_best, time_once

CASES, QUERIES, BATCHES, SMALL_BATCH_SIZE = 100_000, 1000, 16, 32
ROWS = CASES + QUERIES * BATCHES
rng = np.random.default_rng(0)
OTHER_COLUMNS = {name: rng.random(ROWS) for name in "abc"} | {"d": rng.choice(list("vwxyz"), ROWS).tolist()}


def load_engine(type, measure, column, queries=QUERIES):
    """The engine, and batches of queries that are all different."""
    problem = dict.fromkeys("abc", "number") | {"d": "category", "x": {"type": type, "measure": measure}}
    table = OTHER_COLUMNS | {"x": column}
    engine = cbrkit.load({"problem": problem}, cases={name: column[:CASES] for name, column in table.items()})
    starts = range(CASES, CASES + queries * BATCHES, queries)
    return engine, [{name: column[start : start + queries] for name, column in table.items()} for start in starts]


def time_per_query(engine, batches, budget=1):
    """The median over the batches. The first one, which builds the index, is left out."""
    times = []
    for batch in batches:
        times.append(time_once(lambda batch=batch: engine.retrieve_many(batch, k=5)))
        if sum(times[1:]) > budget:
            break
    return np.median(times[1:]) / len(batches[0]["a"])


def generate_zipf_lists(vocabulary_size, min_size, max_size):
    """Lists of words, a few common and most rare."""
    shares, words = 1 / np.arange(1, vocabulary_size + 1), [f"w{number}" for number in range(vocabulary_size)]
    word_indices, sizes = (
        rng.choice(vocabulary_size, (ROWS, max_size), p=shares / shares.sum()),
        rng.integers(min_size, max_size + 1, ROWS),
    )
    return [[words[number] for number in row[:size]] for row, size in zip(word_indices.tolist(), sizes, strict=True)]


def build_taxonomy_measure(*widths):
    """The measure, for a tree with so many branches at each level. Its leaves are w0, w1 and so on."""

    def build_branches(first, widths):
        size = int(np.prod(widths[1:]))
        starts = range(first, first + widths[0] * size, size)
        return (
            {f"{size} from {number}": build_branches(number, widths[1:]) for number in starts}
            if size > 1
            else [f"w{number}" for number in starts]
        )

    return {"use": "taxonomy", "tree": {"all": build_branches(0, widths)}}


def iter_attribute_cases():
    numbers, locations = rng.uniform(1, 100, ROWS), rng.uniform((30, -120), (48, -70), (ROWS, 2))
    yield "number", {"use": "less_is_better", "max": 50}, numbers
    yield from (("number", {"use": "linear", "scale": scale}, numbers) for scale in ("log", "rank"))
    yield from (("number", {"use": name}, numbers) for name in ("polynomial", "exponential", "sigmoid", "ratio"))
    yield "number", {"use": "step", "max": 5}, numbers
    yield "number", {"use": "curve", "points": {-50: 0.5, 0: 1, 20: 0}}, numbers
    yield "number", {"use": "cyclic", "period": 24}, numbers
    yield "date", {"use": "linear", "max": "300d"}, np.datetime64("2020-01-01") + rng.integers(0, 2000, ROWS)
    yield "place", {"use": "great_circle"}, locations
    yield "place", {"use": "great_circle", "max": "3000km"}, locations
    labels = [f"w{number}" for number in rng.integers(0, 200, ROWS)]
    for measure in ({"use": "equality"}, lambda query, case: float(query == case), build_taxonomy_measure(5, 5, 8)):
        yield "category", measure, labels
    yield "category", build_taxonomy_measure(10, 10, 20), [f"w{number}" for number in rng.integers(0, 2000, ROWS)]
    for sets in (generate_zipf_lists(10, 1, 4), generate_zipf_lists(100, 2, 6)):
        yield from (("set", {"use": name}, sets) for name in ("jaccard", "coverage", "tversky", "matching"))
        for method in ("best_partner", "best_pair", "one_to_one"):
            yield "set", {"use": "matching", "method": method, "measure": build_taxonomy_measure(5, 5, 4)}, sets
        yield "set", {"use": "matching", "measure": "levenshtein"}, sets
    yield "set", {"use": "jaccard"}, generate_zipf_lists(20_000, 2, 8)
    yield "set", {"use": "jaccard"}, generate_zipf_lists(200, 10, 30)


def describe_measure(measure):
    if callable(measure):
        return "a Python function"
    inner = measure.get("measure")
    words = (
        measure["use"],
        measure.get("scale"),
        measure.get("method"),
        measure["use"] == "great_circle" and measure.get("max"),
    )
    return " ".join(filter(None, words)) + (
        f", by {inner['use'] if isinstance(inner, dict) else inner}" if inner else ""
    )


def compare_with_default():
    """The machine's speed drifts, so the default is timed again on either side of each row."""
    default = load_engine("number", None, rng.uniform(1, 100, ROWS))
    yield "number", "default", format_duration(time_per_query(*default)), "1.0×"
    for type, measure, column in iter_attribute_cases():
        engine, batches = load_engine(type, measure, column)
        before, seconds, after = time_per_query(*default), time_per_query(engine, batches), time_per_query(*default)
        description = f"{type}, {len(np.unique(engine.cases.column('x').cells)):,} values"
        if type == "set":
            sizes = np.percentile(list(map(len, column)), [0, 100])
            description += f" of {sizes[0]:.0f} to {sizes[1]:.0f} among {len({*chain.from_iterable(column)}):,} items"
        yield description, describe_measure(measure), format_duration(seconds), f"{2 * seconds / (before + after):.1f}×"


def generate_graphs():
    pool = [nx.gnm_random_graph(size, size, seed, directed=True) for seed, size in enumerate([4, 5, 6, 7] * 500)]
    return [
        {"nodes": dict(enumerate(rng.choice(list("abcdef"), len(graph)).tolist())), "edges": list(graph.edges)}
        for graph in pool
    ]


def compare_with_scan():
    names = [
        "".join(row[:size])
        for row, size in zip(
            rng.choice(list("aeioubcdlmnrst"), (ROWS, 12)).tolist(), rng.integers(5, 13, ROWS), strict=True
        )
    ]
    texts, pool = [" ".join(words) for words in generate_zipf_lists(20_000, 5, 20)], generate_graphs()
    for type, measure, column in [
        *(("string", name, names) for name in ("levenshtein", "jaro_winkler", "ngrams")),
        *(("text", name, texts) for name in ("tfidf", "bm25")),
        ("sequence", "edit", generate_zipf_lists(20, 4, 10)),
        ("graph", "graph", [pool[number] for number in rng.integers(0, len(pool), ROWS)]),
    ]:
        engine, batches = load_engine(type, measure, column, 8 if type in ("graph", "sequence") else SMALL_BATCH_SIZE)
        seconds = time_per_query(engine, batches)
        attribute = engine.cases.schema.find("x")
        similarity = cbrkit.Measure.model_validate(measure).bind(attribute, engine.cases).similarity
        query, *sample = engine.cases.column("x").take(slice(501)).values()
        scan = time_best(lambda f=similarity, q=query, s=sample: [f(q, case) for case in s], 0.05) / len(sample) * CASES
        yield type, measure, format_duration(seconds), format_duration(scan), f"{scan / seconds:.0f}×"


def time_vectors():
    cases, start = rng.normal(size=(ROWS, 384)).astype(np.float32), time.perf_counter()
    engine = cbrkit.load({"problem": {"x": "vector"}}, cases={"x": cases[:CASES]})
    loading, first = time.perf_counter() - start, time_once(lambda: engine.retrieve({"x": cases[-1]}))
    yield (
        format_duration(loading),
        format_duration(first),
        format_duration(time_best(lambda: engine.retrieve_many({"x": cases[-256:]})) / 256),
    )


def main():
    print_table("Against the default measure", ["Type", "Measure", "Per query", "Cost"], compare_with_default())
    header = ["Type", "Measure", "Per query", "Called on every case (from 500 calls)", "Gain"]
    print_table("Against calling the measure on every case", header, compare_with_scan())
    print_table("100,000 vectors of 384 numbers", ["Load", "First query", "Per query in a batch"], time_vectors())
