"""A cluster's engine against one process's, on the same files."""

import json
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cbrkit_dask
import numpy as np
import pandas as pd
import pytest
from cbrkit_dask import ClusterError
from distributed import Client, LocalCluster

import cbrkit
from cbrkit.io import write_yaml

pytestmark = pytest.mark.slow

PROBLEM = {"size": "number", "doors": "integer", "colour": "category", "trim": {"type": "ordinal", "values": [*"abc"]}}
CONFIG = {"problem": PROBLEM, "solution": {"price": "number", "verdict": "category"}, "info": ["vin", "dealer"]}


def generate_cars(count, seed=0):
    """The range of sizes and the colours' spellings drift, so that no shard's are those of the whole."""
    rng, drift = np.random.default_rng(seed), np.linspace(0, 1, count)
    colours = rng.choice(["red", "blue", "green", None], count, p=[0.5, 0.3, 0.15, 0.05])
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(count) < 0.05, np.nan, (rng.random(count) * (5 + 20 * drift)).round(1)),
            "doors": rng.integers(2, 5, count),
            "colour": [
                colour and (colour.upper() if progress > 0.4 else colour)
                for colour, progress in zip(colours, drift, strict=True)
            ],
            "trim": rng.choice([*"abc"], count),
            "verdict": rng.choice(["buy", "skip", "wait", None], count, p=[0.4, 0.3, 0.25, 0.05]),
            "vin": [f"v{number}" for number in rng.permutation(count)],
            "dealer": rng.choice(["north", "south"], count),
        }
    )
    return frame.assign(price=(frame.doors * 100 + frame["size"].fillna(0) * 20 + rng.normal(size=count)).round(2))


CASES, QUERIES = generate_cars(6000), generate_cars(60, seed=1)[list(PROBLEM)]
QUERIES.loc[::3, "size"] = np.nan  # these tie by the hundred
QUERIES.loc[::10, ["colour", "trim"]] = None
QUERIES.loc[1, ["size", "colour"]] = 99, "mauve"
QUERY_RECORDS = [{name: value for name, value in row.items() if pd.notna(value)} for row in QUERIES.to_dict("records")]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cases")
    for name, part in {"a": CASES[:1000], "b": CASES[:0], "c": CASES[1000:]}.items():
        part.to_parquet(directory / f"{name}.parquet", row_group_size=700, index=False)
    return str(directory)


@pytest.fixture
def load_engines(client, files):
    def load(store=None, **keys):
        config = CONFIG | {"cases": files} | keys
        return cbrkit.load(config, store=store), cbrkit_dask.load(config, client, store=store, shards=3)

    return load


def approximate_floats(value):
    """To compare with: sums in another order may differ in the last digits."""
    if isinstance(value, dict):
        return {key: approximate_floats(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(approximate_floats, value))
    return pytest.approx(value, rel=1e-9, abs=1e-9, nan_ok=True) if isinstance(value, float) else value


def assert_same_results(
    local, cluster_engine, queries=QUERIES, single_queries=QUERY_RECORDS[:4], ignored_keys=(), **options
):
    def serialize_answer(answer):
        fields = {key: value for key, value in answer.to_json().items() if key not in ignored_keys}
        # A notice spells a label as the vocabulary does, which may still hold that of a forgotten case.
        return fields | {"notices": [notice.casefold() for notice in fields["notices"]]}

    expected, actual = (engine.retrieve_many(queries, **options) for engine in (local, cluster_engine))
    assert actual.ids.tolist() == expected.ids.tolist()
    np.testing.assert_allclose(actual.distances, expected.distances, rtol=1e-12)
    expected, actual = (engine.solve_many(queries, **options) for engine in (local, cluster_engine))
    assert actual.errors == expected.errors
    for name, column in expected.solutions.items():
        assert actual.solutions[name].tolist() == approximate_floats(column.tolist())
    for index, query in enumerate(single_queries):
        answer = local.solve(query, **options)
        assert serialize_answer(cluster_engine.solve(query, **options)) == approximate_floats(serialize_answer(answer))
        assert serialize_answer(actual[index]) == approximate_floats(serialize_answer(answer))
        assert list(actual[index].matches.neighbours.ids) == list(answer.matches.neighbours.ids)


def test_relative_filters(load_engines):
    local, cluster_engine = load_engines(retrieve={"where": "case.dealer == query.dealer"})
    queries = generate_cars(60, seed=1)[[*PROBLEM, "dealer"]]
    single_queries = [{"doors": 3, "size": 4.2, "trim": "b", "dealer": "North"}]
    where = ["abs(case.size - query.size) < 2 and case.trim >= query.trim", {"any": [{"colour": "red"}, {"doors": 2}]}]
    assert_same_results(local, cluster_engine, queries, [])
    assert_same_results(local, cluster_engine, queries, [], where=where)
    assert_same_results(local, cluster_engine, single_queries, single_queries, where=where)
    assert cluster_engine.evaluate(queries.assign(price=300, verdict="buy")).score == pytest.approx(
        local.evaluate(queries.assign(price=300, verdict="buy")).score
    )


def test_query_options(load_engines):
    local, cluster_engine = load_engines(
        profiles={"looks": {"problem": {"size": 0, "colour": 3}, "retrieve": {"min_similarity": 0.8}}}
    )
    assert_same_results(local, cluster_engine)
    assert_same_results(local, cluster_engine, k=1)
    assert_same_results(local, cluster_engine, k=700, single_queries=QUERY_RECORDS[:1])
    assert_same_results(local, cluster_engine, weights={"size": 0, "doors": 3})
    assert_same_results(
        local, cluster_engine, where={"dealer": "North", "colour": {"not_in": ["blue"]}, "price": {"le": 400}}
    )
    assert_same_results(local, cluster_engine, where={"dealer": "nowhere"})
    assert_same_results(local, cluster_engine, profile="looks")
    answers = [[answer.to_json() for answer in engine.solve_many(QUERIES[:8])] for engine in load_engines()]
    assert answers[1] == approximate_floats(answers[0])
    assert_same_results(local, cluster_engine, [{"size": "big"}, {}, {"doors": 2}], [])
    assert len(cluster_engine.solve_many(QUERIES[:0])) == 0
    with pytest.raises(cbrkit.QueryError, match="compares nothing"):
        cluster_engine.solve({})


@pytest.mark.parametrize(
    "keys",
    [
        {"reuse": {"use": "vote", "weights": "triangular"}},
        {"reuse": {"use": "vote", "weights": "uniform", "joint": False}, "retrieve": {"aggregate": "mean"}},
        {"reuse": {"use": "vote", "balance": True}},
        {"reuse": {"use": "kriging", "adapt": ["additive"]}},
        {"revise": [{"use": "bounds", "attribute": "price", "max": 450}]},
        {"retrieve": {"use": "diverse"}},
        {"problem": PROBLEM | {"size": {"type": "number", "measure": {"use": "linear", "scale": "rank"}}}},
        {
            "problem": PROBLEM
            | {"colour": {"type": "category", "measure": lambda a, b: 0.5 * (a == b) + 0.5 * b.islower()}}
        },
    ],
    ids=["look ahead", "uniform", "balanced", "adapted", "revised", "diverse", "fitted", "by spelling"],
)
def test_other_plugins(load_engines, keys):
    local, cluster_engine = load_engines(**keys)
    # One process calibrates a fitted reuser in folds, and a cluster by leave-one-out.
    ignored_keys = ["probabilities"] if {"adapt", "balance"} & keys.get("reuse", {}).keys() else []
    assert_same_results(local, cluster_engine, ignored_keys=ignored_keys)
    for engine in (local, cluster_engine):
        engine.learn({"size": 3.3, "doors": 2}, {"price": 1, "verdict": "buy"}, id="new")
        engine.forget("3000")
    assert_same_results(local, cluster_engine, single_queries=[])


def test_texts_are_weighed_by_all_the_cases(client, tmp_path):
    rng, words = np.random.default_rng(0), [f"word{number}" for number in range(60)]
    texts = [" ".join(rng.choice(words[: 10 + row // 6], 4)) for row in range(300)]
    pd.DataFrame({"note": texts, "name": [text[:9] for text in texts], "y": range(300)}).to_parquet(
        tmp_path / "a.parquet"
    )
    config = {"cases": str(tmp_path), "problem": {"note": "text", "name": "string"}, "solution": {"y": "number"}}
    queries = [{"note": text, "name": text[2:9]} for text in ["word3 word40", *texts[::30]]]
    assert_same_results(cbrkit.load(config), cbrkit_dask.load(config, client), queries, queries[:3])


def test_distances_that_are_equal_only_to_their_neighbours(client, tmp_path):
    """Where each tie starts depends on all the cases, so no shard can resolve its own."""
    pd.DataFrame({"x": 1 + np.random.default_rng(0).random(400) * 2e-8, "y": range(400)}).to_parquet(
        tmp_path / "a.parquet"
    )
    config = {
        "cases": str(tmp_path),
        "problem": {"x": {"type": "number", "range": [0, 2]}},
        "solution": {"y": "number"},
    }
    local, cluster_engine = cbrkit.load(config), cbrkit_dask.load(config, client, shards=5)
    for k in (1, 7, 30, 65):
        assert_same_results(local, cluster_engine, [{"x": 0}, {"x": 2}, {"x": 1.9}], [], k=k)


def apply_changes(engine, ids):
    first, largest, other = ids
    engine.learn({"size": 40, "doors": 3, "colour": "Mauve"}, {"price": 5, "verdict": "Odd"}, id="mauve")
    engine.learn(QUERY_RECORDS[0], {"price": 7, "verdict": "BUY"}, id="twin")
    engine.correct(first, {"size": -3, "dealer": "east"})
    engine.forget(largest)
    engine.forget(other)
    engine.forget("mauve")


@pytest.mark.parametrize("id", [None, "vin"])
def test_learned_corrected_and_forgotten_cases_count(load_engines, id):
    local, cluster_engine = load_engines(id=id)
    ids = [local.retrieve(query)[0].case.id for query in (QUERY_RECORDS[0], {"size": 99}, QUERY_RECORDS[2])]
    before, expected = cluster_engine.solve_many(QUERIES), local.solve(QUERY_RECORDS[0]).to_json()
    cluster_engine.solve(QUERY_RECORDS[0]).to_json()  # so that both engines calibrate before the changes
    for engine in (local, cluster_engine):
        apply_changes(engine, ids)
    assert_same_results(local, cluster_engine)
    assert before[0].to_json()["matches"] == approximate_floats(expected["matches"])
    assert len(cluster_engine.cases) == len(local.cases)
    assert list(cluster_engine.cases) == list(local.cases)
    assert cluster_engine.cases[ids[0]] == local.cases[ids[0]]
    assert ids[1] not in cluster_engine.cases
    assert cluster_engine.evaluate().to_json() == approximate_floats(local.evaluate().to_json())
    with pytest.raises(cbrkit.DataError, match="exists"):
        cluster_engine.learn({"size": 1}, {"price": 7, "verdict": "buy"}, id=ids[0])
    for engine in (local, cluster_engine):
        engine.undo(3)
    assert_same_results(local, cluster_engine)


@pytest.mark.parametrize("id", [None, "vin"])
def test_a_cluster_and_one_process_share_a_store(load_engines, client, files, tmp_path, id):
    local, cluster_engine = load_engines(tmp_path / "store.sqlite", id=id)
    apply_changes(cluster_engine, [list(local.cases)[row] for row in (5, 2500, 5999)])
    local.forget(list(local.cases)[4000])
    assert_same_results(local, cluster_engine)
    for other in ("vin", None):
        local, cluster_engine = load_engines(tmp_path / "store.sqlite", id=other)
        assert list(cluster_engine.cases) == list(local.cases)
        assert cluster_engine.notices == []


def test_a_change_finds_the_right_one_of_equal_rows(client, tmp_path):
    pd.DataFrame({"x": [1, 2] * 6, "y": 0.5}).to_parquet(tmp_path / "a.parquet")
    config, store = {"cases": str(tmp_path / "a.parquet"), "problem": {"x": "number"}}, tmp_path / "store.sqlite"
    cluster_engine = cbrkit_dask.load(config, client, store=store, shards=6)
    for id in ("9", "10"):
        cluster_engine.forget(id)
    assert [match.case.id for match in cluster_engine.retrieve({"x": 1})] == ["1", "3", "5", "7", "11"]
    assert list(cbrkit.load(config, store=store).cases) == list(cluster_engine.cases)
    store.unlink()
    assert len(cluster_engine.cases) == 12


def test_rejections_and_explanations(load_engines):
    local, cluster_engine = load_engines(solution={"verdict": "category"})
    assert cluster_engine.solve(QUERY_RECORDS[2]).plausible(0.8) == local.solve(QUERY_RECORDS[2]).plausible(0.8)
    for query in QUERY_RECORDS[:3]:
        expected, actual = local.solve(query), cluster_engine.solve(query)
        assert str(actual.explain()) == str(expected.explain())
        assert str(actual.rival()) == str(expected.rival())
        local.reject(expected)
        cluster_engine.reject(actual)
    assert_same_results(local, cluster_engine)


def test_queries_stream_from_a_file(load_engines, tmp_path, monkeypatch):
    for name in ("engine.STREAM_BATCH_SIZE", "evaluation.SPLIT_SIZE"):
        monkeypatch.setattr(f"cbrkit.cluster.{name}", 250)
    monkeypatch.setattr("cbrkit.cluster.search.MAX_QUERIES_PER_CHUNK", 60)
    monkeypatch.setattr("cbrkit_dask.backend.MIN_ENTRIES_FOR_WORKER_MERGE", 0)
    (local, cluster_engine), path = load_engines(), tmp_path / "test.parquet"
    generate_cars(600, seed=2).assign(trim=lambda frame: frame.trim.mask(frame.index == 555, "z")).to_parquet(path)
    blocks, expected = list(cluster_engine.solve_stream(path)), local.solve_many(path)
    assert [sheet.rows for sheet, _ in blocks] == [250, 250, 100]
    assert [answer.solution for _, answers in blocks for answer in answers] == approximate_floats(
        [a.solution for a in expected]
    )
    assert list(blocks[2][1].errors.values()) == list(expected.errors.values())
    assert cluster_engine.evaluate(path).to_json() == approximate_floats(local.evaluate(path).to_json())
    assert 500 < cluster_engine.evaluate(sample=600).cases <= 600


def test_tuning_runs_on_a_sample(load_engines, tmp_path):
    _, cluster_engine = load_engines(solution={"price": "number"})
    sample = cluster_engine.sample(50)
    assert [sample.cases[id] for id in sample.cases] == [cluster_engine.cases[id] for id in sample.cases]
    tuned = cluster_engine.tune(sample=400)
    tuned.save(tmp_path / "tuned.yaml")
    assert_same_results(cbrkit.load(tmp_path / "tuned.yaml"), tuned)
    assert tuned.evaluate(generate_cars(200, seed=3)).score > cluster_engine.evaluate(generate_cars(200, seed=3)).score


def test_what_needs_all_the_cases_is_refused(load_engines):
    _, cluster_engine = load_engines()
    for call in (lambda: cluster_engine.evaluate(folds=3), cluster_engine.information_gain, cluster_engine.choose_k):
        with pytest.raises(ClusterError, match=r"engine\.sample"):
            call()


def test_bad_files_are_named(client, files, tmp_path):
    def load(frame, **keys):
        frame.to_parquet(tmp_path / "a.parquet", row_group_size=100)
        return cbrkit_dask.load(CONFIG | keys, client, cases=tmp_path / "a.parquet", shards=3)

    with pytest.raises(cbrkit.DataError, match=r"a\.parquet, row 4501, column 'trim'"):
        load(CASES.assign(trim=CASES.trim.mask(CASES.index == 4500, "z")))
    with pytest.raises(cbrkit.DataError, match="both case 1 and case 6000"):
        load(CASES.assign(vin=CASES.vin.mask(CASES.index == 5999, CASES.vin[0])), id="vin")
    with pytest.raises(cbrkit.ConfigError, match="no rows"):
        load(CASES[:0])
    with pytest.raises(cbrkit.ConfigError, match="reads Parquet files"):
        cbrkit_dask.load(CONFIG, client, cases=CASES)
    with pytest.raises(cbrkit.DataError, match="absent"):
        cbrkit_dask.load(CONFIG, client, cases=tmp_path / "absent.parquet")
    engine = cbrkit_dask.load(CONFIG, client, cases=files, store=tmp_path / "store.sqlite")
    os.utime(f"{files}/a.parquet")
    with pytest.raises(cbrkit.DataError, match="has changed since"):
        engine.forget("1")
    assert "1" in engine.cases


def get_first_shard(engine):
    return engine.context.backend.shards.futures[0].result()


def test_a_shard_can_be_moved_or_spilled(load_engines):
    (local, cluster_engine), query = load_engines(), QUERY_RECORDS[2]
    shards = cluster_engine.context.backend.shards
    shards.futures[0] = shards.submit_task(pickle.loads, pickle.dumps(get_first_shard(cluster_engine)))
    assert cluster_engine.retrieve(query, 20) == local.retrieve(query, 20)


def test_the_command_line(client, files, tmp_path):
    write_yaml(CONFIG | {"cases": files}, tmp_path / "cars.yaml")
    QUERIES.to_parquet(tmp_path / "queries.parquet")
    command = [sys.executable, "-m", "cbrkit", "solve", "cars.yaml", "--queries", "queries.parquet", "--format", "json"]
    output = subprocess.check_output([*command, "--cluster", client.scheduler.address], cwd=tmp_path, text=True)
    expected = cbrkit.load(tmp_path / "cars.yaml").solve_many(QUERIES)
    assert [answer["solution"] for answer in json.loads(output)] == approximate_floats(
        [answer.solution for answer in expected]
    )
    id = next(iter(cbrkit.load(tmp_path / "cars.yaml").cases))
    subprocess.check_call(
        [*command[:3], "forget", "cars.yaml", id, "--cluster", client.scheduler.address], cwd=tmp_path
    )
    assert id not in cbrkit.load(tmp_path / "cars.yaml").cases


def test_a_worker_is_killed_in_the_middle_of_a_batch(load_engines, client, monkeypatch):
    monkeypatch.setattr("cbrkit.cluster.search.MAX_QUERIES_PER_CHUNK", 50)
    (local, cluster_engine), queries, worker_pids = load_engines(), generate_cars(1000, seed=4), client.run(os.getpid)
    for engine in (local, cluster_engine):
        apply_changes(engine, ["1", "2500", "6000"])
    killed_pid, gather, calls = next(iter(worker_pids.values())), client.gather, iter(range(10**6))

    def gather_and_kill(futures):
        if next(calls) == 5:
            os.kill(killed_pid, signal.SIGKILL)
        return gather(futures)

    monkeypatch.setattr(client, "gather", gather_and_kill)
    actual, expected = cluster_engine.solve_many(queries), local.solve_many(queries)
    assert actual.solutions["price"].tolist() == approximate_floats(expected.solutions["price"].tolist())
    assert_same_results(local, cluster_engine)
    assert killed_pid not in client.run(os.getpid).values()


def test_explanations_of_a_batch_answer(load_engines):
    local, cluster_engine = load_engines(solution={"verdict": "category"})
    actual, expected = (engine.solve_many(QUERIES[:3])[2] for engine in (cluster_engine, local))
    assert str(actual.rival()) == str(expected.rival())


def test_shards_are_spread_over_the_workers(client, files):
    shards = cbrkit_dask.load(CONFIG, client, cases=files).context.backend.shards
    assert len({workers[0] for workers in client.who_has(shards.futures).values()}) == 2


def test_queries_resume_after_the_only_worker_restarts(files, tmp_path):
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": str(tmp_path)}
    with (
        ThreadPoolExecutor(1) as pool,
        LocalCluster(n_workers=1, threads_per_worker=1, memory_limit=0, silence_logs=50, **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        engine = cbrkit_dask.load(CONFIG, client, cases=files)
        expected = engine.solve(QUERY_RECORDS[2]).solution
        (worker_pid,) = client.run(os.getpid).values()
        os.kill(worker_pid, signal.SIGKILL)
        assert pool.submit(engine.solve, QUERY_RECORDS[2]).result(timeout=120).solution == expected


def test_evaluation_refuses_leaks_and_follows_the_metric(load_engines):
    local, cluster_engine = load_engines(solution={"price": "number"})
    test = generate_cars(200, seed=3)
    expected = local.evaluate(test, sample=50, metric="mae")
    assert cluster_engine.evaluate(test, sample=50, metric="mae").score == pytest.approx(expected.score)
    with pytest.raises(ClusterError, match="not held out"):
        cluster_engine.evaluate([case.problem | case.solution for case in map(local.cases.get, list(local.cases)[:50])])
    with pytest.raises(ClusterError, match="no folds, group, time"):
        cluster_engine.evaluate(group="trim")


def test_evidence_and_recommendation(load_engines):
    local, cluster_engine = load_engines()
    queries = [*QUERY_RECORDS, {"colour": "gren"}]
    expected, actual = (engine.solve_many(queries).to_table().to_pylist() for engine in (local, cluster_engine))
    assert actual == approximate_floats(expected)
    options = {"k": 5, "where": "case.price < query.price"}
    expected, actual = (engine.retrieve_similar("17", **options) for engine in (local, cluster_engine))
    assert [match.case.id for match in actual] == [match.case.id for match in expected]
    assert "did you mean 'skip'" in cluster_engine.learn({"doors": 2}, {"price": 1, "verdict": "skpi"}).notices[0]
    with pytest.raises(cbrkit.Error, match="one value per attribute"):
        cluster_engine.retrieve({"size": "1..2"})
