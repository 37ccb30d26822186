"""Every built-in measure by its definition, in plain Python. It shares no code with the engine.

`q` is the query's value, `c` the case's, and `live_values` the values of all live cases.
"""

import datetime as dt
import fnmatch
import math
from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import permutations
from typing import NamedTuple

import networkx as nx
import numpy as np

TREE = {"r": {"a": ["a1", "a2", {"m": ["m1"]}], "b": ["b1", "m"]}, "s": ["s1"]}
PARENTS = {"a": "r", "b": "r", "a1": "a", "a2": "a", "b1": "b", "m": "ab", "m1": "m", "s1": "s", "r": "", "s": ""}


class MeasureDefinition(NamedTuple):
    declaration: dict
    draw_value: Callable
    compute_similarity: Callable  # (q, c, live_values) -> similarity


def get_ancestors(node):
    return (
        {n: 1 + path_length for p in PARENTS[node] for n, path_length in get_ancestors(p).items()} | {node: 0}
        if node in PARENTS
        else {}
    )


def get_depth(node):
    return 1 + max(map(get_depth, PARENTS[node]), default=0)


def create_taxonomy_measure(score_via_ancestor):
    return lambda q, c, _: (
        1
        if q == c
        else max((score_via_ancestor(a, q, c) for a in get_ancestors(q) if a in get_ancestors(c)), default=0)
    )


def score_linear(gap, max_gap):
    return 1 - min(abs(gap) / max_gap, 1) if max_gap else 1


def score_over_span(q, c, live_values):
    return score_linear(c - q, max([*live_values, q]) - min([*live_values, q]))


def score_by_rank(q, c, live_values):
    def get_rank(value):
        values = sorted(set(live_values))
        return np.interp(
            value, values, [sum(x < v for x in live_values) + (live_values.count(v) - 1) / 2 for v in values]
        )

    return score_linear(get_rank(c) - get_rank(q), get_rank(max(live_values)) - get_rank(min(live_values)))


def score_edits(q, c, cost=lambda a, b: a != b):
    @cache
    def solve_prefixes(i, j):
        return (
            min(
                solve_prefixes(i - 1, j - 1) + cost(q[i - 1], c[j - 1]),
                solve_prefixes(i - 1, j) + 1,
                solve_prefixes(i, j - 1) + 1,
            )
            if i and j
            else i + j
        )

    return score_linear(solve_prefixes(len(q), len(c)), max(len(q), len(c)))


def score_dtw(q, c, score_items, window=99):
    @cache
    def solve_prefixes(i, j):
        if not (i and j) or not -window - max(len(c) - len(q), 0) <= i - j <= window + max(len(q) - len(c), 0):
            return math.inf if i or j else 0
        return (
            1
            - score_items(q[i - 1], c[j - 1])
            + min(solve_prefixes(i - 1, j - 1), solve_prefixes(i - 1, j), solve_prefixes(i, j - 1))
        )

    return score_linear(solve_prefixes(len(q), len(c)), max(len(q), len(c)))


def score_alignment(q, c, _):
    @cache
    def solve_prefixes(i, j):
        return (
            i
            and j
            and max(
                0,
                solve_prefixes(i - 1, j - 1) + 2 * (q[i - 1] == c[j - 1]) - 1,
                solve_prefixes(i - 1, j) - 1,
                solve_prefixes(i, j - 1) - 1,
            )
        )

    return max(solve_prefixes(i, j) for i in range(len(q) + 1) for j in range(len(c) + 1)) / len(q) if q else 1


def score_jaro_winkler(q, c, _):
    window = max(max(len(q), len(c)) // 2 - 1, 0)
    matched_indices = []
    matched_characters = []
    for i, character in enumerate(q):
        candidates = [
            j for j in range(len(c)) if abs(i - j) <= window and c[j] == character and j not in matched_indices
        ]
        if candidates:
            matched_indices.append(candidates[0])
            matched_characters.append(character)
    m = len(matched_characters)
    transpositions = sum(a != c[j] for a, j in zip(matched_characters, sorted(matched_indices), strict=True)) // 2
    jaro = m and (m / len(q) + m / len(c) + (m - transpositions) / m) / 3
    prefix_length = sum(q[:n] == c[:n] for n in range(1, min(len(q), len(c), 4) + 1))
    return jaro + (jaro > 0.7) * 0.1 * prefix_length * (1 - jaro)


def score_jaccard(q, c, _=None):
    return len(q & c) / len(q | c) if q | c else 1


def get_substrings(text, sizes):
    return {text[start : start + n] for n in sizes for start in range(len(text) - n + 1)}


def score_one_to_one(q, c, _):
    pairings = permutations([*c, *[None] * (len(q) - len(c))], len(q))
    return max(sum(score_edits(a, b) for a, b in zip(q, p, strict=True) if b) for p in pairings) / len(q) if q else 1


def score_tfidf(q, c, live_values):
    def compute_tfidf_vector(text):
        counts = Counter(text.split())
        return {
            w: n * (1 + math.log((1 + len(live_values)) / (1 + sum(w in t for t in live_values))))
            for w, n in counts.items()
        }

    a = compute_tfidf_vector(q)
    b = compute_tfidf_vector(c)
    return sum(a[w] * b.get(w, 0) for w in a) / math.hypot(*a.values()) / math.hypot(*b.values())


def score_bm25(q, c, live_values):
    def score_text(text):
        damping = 1.2 * (0.25 + 0.75 * len(text.split()) * len(live_values) / len(" ".join(live_values).split()))
        return sum(x * text.count(w) / (text.count(w) + damping) for w, x in idf)

    idf = [
        (w, math.log(1 + (len(live_values) - (n := sum(w in t for t in live_values)) + 0.5) / (n + 0.5)))
        for w in q.split()
    ]
    return min(score_text(c) / score_text(q), 1)


def compute_haversine_km(q, c):
    (a, b), (x, y) = map(math.radians, q), map(math.radians, c)
    return 12742.0176 * math.asin(
        (math.sin((x - a) / 2) ** 2 + math.cos(a) * math.cos(x) * math.sin((y - b) / 2) ** 2) ** 0.5
    )


def score_cosine(q, c, _):
    return (1 + (np.dot(q, c) / math.hypot(*q) / math.hypot(*c) if any(q) and any(c) else q == c)) / 2


def score_overlap(q, c, _):
    a, b = ({*range(low, high + 1)} for low, high in (q, c))
    return score_jaccard(a, b)


def score_graphs(q, c, _):
    def score_mapping(mapping):
        nodes = sum(q.nodes[n] == c.nodes[mapping[n]] for n in q if mapping[n] is not None)
        return nodes + sum(c.has_edge(mapping[u], mapping[v]) for u, v in q.edges)

    pairings = permutations([*c, *[None] * (len(q) - len(c))], len(q))
    best = max(score_mapping(dict(zip(q, pairing, strict=True))) for pairing in pairings)
    return best / (max(len(q), len(c)) + max(len(q.edges), len(c.edges)))


def draw_graph(rng, graph_class=nx.DiGraph, max_size=4):
    graph = graph_class()
    size = rng.randint(1, max_size)
    graph.add_nodes_from((node, {"label": rng.choice("ab")}) for node in range(size))
    graph.add_edges_from((rng.randrange(size), rng.randrange(size)) for _ in range(size + 1))
    return graph


def create_definitions(rng):
    def create_list_sampler(draw_value, min_size=0, max_size=4):
        return lambda: [draw_value() for _ in range(rng.randint(min_size, max_size))]

    def define_measure(type, measure, draw_value, similarity, options=None):
        type_options = type if isinstance(type, dict) else {"type": type}
        return MeasureDefinition(
            type_options | {"measure": {"use": measure, **(options or {})}}, draw_value, similarity
        )

    def define_gap_measure(measure, shape, **options):
        return define_measure("number", measure, draw_number, lambda q, c, _: shape(c - q), options)

    def score_within_five(a, b):
        return score_linear(a - b, 5)

    def draw_number():
        return rng.randint(1, 40) / 4

    def draw_letter():
        return rng.choice("abcd")

    def draw_word():
        return "".join(create_list_sampler(draw_letter, 1, 6)())

    def draw_concept():
        return rng.choice([*PARENTS, "x", "y"])

    def draw_letter_set():
        return set(create_list_sampler(draw_letter)())

    def draw_word_set():
        return set(create_list_sampler(draw_word, 0, 3)())

    def draw_text():
        return " ".join(create_list_sampler(draw_letter, 1, 6)())

    def draw_geo_point():
        return rng.uniform(-90, 90), rng.uniform(-180, 180)

    def draw_date():
        return dt.date(2024, 1, rng.randint(1, 31))

    draw_vector = create_list_sampler(lambda: rng.randint(-2, 2), 3, 3)
    number_sequence = {"type": "sequence", "of": "number"}
    linear_item_options = {"measure": {"use": "linear", "max": 5}}
    return [
        define_gap_measure("equality", lambda x: x == 0),
        define_gap_measure("linear", lambda x: min(score_linear(x, 4) / 0.75, 1), max=4, tolerance=1),
        define_gap_measure("less_is_better", lambda x: score_linear(max(x, 0), 3), max=3),
        define_gap_measure("more_is_better", lambda x: score_linear(min(x, 0), 3), max=3),
        define_gap_measure("polynomial", lambda x: score_linear(x, 6) ** 3, max=6, power=3),
        define_gap_measure("step", lambda x: abs(x) <= 1.5, max=1.5),
        define_gap_measure("exponential", lambda x: 0.5 ** abs(x / 2), half=2),
        define_gap_measure("sigmoid", lambda x: 1 / (1 + math.exp(6 * (abs(x) / 3 - 1))) if x else 1, half=3),
        define_gap_measure(
            "curve", lambda x: np.interp(x, [-2, 0, 1, 3], [0.2, 0.8, 0.1, 1]), points={3: 1, -2: 0.2, 0: 0.8, 1: 0.1}
        ),
        define_gap_measure(
            "sides", lambda x: 0.5 if x < 0 else score_linear(x, 2), below=0.5, above={"use": "linear", "max": 2}
        ),
        define_gap_measure(
            "sides",
            lambda x: score_linear(x, 8 if x < 0 else 2),
            below={"use": "linear", "max": 8},
            above={"use": "linear", "max": 2},
        ),
        define_gap_measure("cyclic", lambda x: score_linear(min(x % 7, -x % 7), 3.5), period=7),
        define_measure("number", "ratio", draw_number, lambda q, c, _: min(q, c) / max(q, c)),
        define_measure(
            "number",
            "linear",
            draw_number,
            lambda q, c, values: score_over_span(math.log(q), math.log(c), [*map(math.log, values)]),
            {"scale": "log"},
        ),
        define_measure("number", "linear", draw_number, score_by_rank, {"scale": "rank"}),
        define_measure("date", "linear", draw_date, lambda q, c, _: score_linear((c - q).days, 14), {"max": "2w"}),
        define_measure(
            "category",
            "table",
            draw_letter,
            lambda q, c, _: 0.7 if {q, c} == {"a", "b"} else q == c,
            {"pairs": {"a": {"b": 0.7}}},
        ),
        define_measure(
            "category",
            "taxonomy",
            draw_concept,
            create_taxonomy_measure(lambda a, q, c: 2 * get_depth(a) / (get_depth(q) + get_depth(c))),
            {"tree": TREE},
        ),
        define_measure(
            "category",
            "taxonomy",
            draw_concept,
            create_taxonomy_measure(lambda a, q, c: score_linear(get_ancestors(q)[a] + get_ancestors(c)[a], 6)),
            {"tree": TREE, "method": "path"},
        ),
        define_measure(
            "category",
            "taxonomy",
            draw_concept,
            create_taxonomy_measure(lambda a, q, c: a == q or 0.6 * (a == "b")),
            {"tree": TREE, "values": {"b": 0.6}, "inner": "any_in_query"},
        ),
        define_measure("set", "jaccard", draw_letter_set, score_jaccard),
        define_measure("set", "coverage", draw_letter_set, lambda q, c, _: len(q & c) / len(q) if q else 1),
        define_measure(
            "set", "tversky", draw_letter_set, lambda q, c, _: 2 * len(q & c) / (len(q) + len(c)) if q | c else 1
        ),
        define_measure(
            "set", "matching", draw_word_set, score_one_to_one, {"measure": "levenshtein", "method": "one_to_one"}
        ),
        define_measure(
            "set",
            "matching",
            draw_word_set,
            lambda q, c, _: max((score_edits(a, b) for a in q for b in c), default=q == c),
            {"measure": "levenshtein", "method": "best_pair"},
        ),
        define_measure(
            number_sequence,
            "matching",
            create_list_sampler(draw_number, 1),
            lambda q, c, _: sum(max(score_within_five(a, b) for b in c) for a in q) / len(q),
            linear_item_options,
        ),
        define_measure("sequence", "edit", create_list_sampler(draw_letter), lambda q, c, _: score_edits(q, c)),
        define_measure("sequence", "alignment", create_list_sampler(draw_letter), score_alignment),
        define_measure(
            number_sequence,
            "dtw",
            create_list_sampler(draw_number, 0, 6),
            lambda q, c, _: score_dtw(q, c, score_within_five, 1),
            linear_item_options | {"window": 1},
        ),
        define_measure(
            number_sequence,
            "dtw",
            create_list_sampler(draw_number, 1),
            lambda q, c, values: score_dtw(
                q, c, lambda a, b: score_over_span(a, b, [x for sequence in values for x in sequence])
            ),
        ),
        define_measure("string", "levenshtein", draw_word, lambda q, c, _: score_edits(q, c)),
        define_measure("string", "jaro_winkler", draw_word, score_jaro_winkler),
        define_measure(
            "string",
            "ngrams",
            draw_word,
            lambda q, c, _: score_jaccard(get_substrings(f" {q} ", [2]), get_substrings(f" {c} ", [2])),
            {"n": 2},
        ),
        define_measure(
            "string",
            "substring",
            draw_word,
            lambda q, c, _: (
                max(map(len, get_substrings(q, range(7)) & get_substrings(c, range(7)))) / max(len(q), len(c))
            ),
        ),
        define_measure(
            "string", "pattern", lambda: draw_word().replace("d", "*"), lambda q, c, _: fnmatch.fnmatch(c, q)
        ),
        define_measure("text", "tfidf", draw_text, score_tfidf),
        define_measure("text", "bm25", draw_text, score_bm25),
        define_measure(
            "place",
            "great_circle",
            draw_geo_point,
            lambda q, c, _: score_linear(compute_haversine_km(q, c), 9000),
            {"max": "9000km"},
        ),
        define_measure("vector", "cosine", draw_vector, score_cosine),
        define_measure("vector", "euclidean", draw_vector, lambda q, c, _: 1 / (1 + math.dist(q, c))),
        define_measure(
            "vector", "manhattan", draw_vector, lambda q, c, _: 0.5 ** np.abs(np.subtract(q, c)).sum(), {"half": 1}
        ),
        define_measure(
            {"type": "interval", "of": "integer"}, "overlap", lambda: sorted(rng.choices(range(12), k=2)), score_overlap
        ),
        define_measure("graph", "graph", lambda: draw_graph(rng), score_graphs),
    ]
