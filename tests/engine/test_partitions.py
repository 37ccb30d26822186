"""A partition behaves as an engine that was loaded with its cases alone."""

import pickle
import random
from typing import Literal

import pyarrow as pa
import pytest
from pydantic import BaseModel

import cbrkit

UNPARTITIONED = {
    "problem": {"amount": "number", "kind": "category", "note": "text", "tags": "set"},
    "solution": {"route": "category"},
    "info": {"tenant": "category"},
    "retain": "no_duplicates",
}
CONFIG = UNPARTITIONED | {"partition_by": "tenant"}
KEYS = ["ACME", "acme", "globex"]
QUERY = {"amount": 50, "kind": "fire", "note": "pump leaks", "tags": ["a"]}


def create_cases():
    generator, cases = random.Random(0), []
    for index in range(120):
        tenant = generator.choice(KEYS)
        spell = {"ACME": str.upper, "acme": str.lower, "globex": str.title}[tenant]
        cases.append(
            {
                "tenant": tenant,
                "amount": generator.randrange(10 ** (KEYS.index(tenant) + 1)),
                "kind": spell(generator.choice(["fire", "flood"])),
                "note": " ".join(generator.sample(["pump", "leaks", "loud", f"word{index}"], 2)),
                "tags": [spell(tag) for tag in generator.sample("abc", 2)],
                "route": spell(generator.choice(["pay", f"refer{KEYS.index(tenant)}"])),
            }
        )
    return cases


CASES = create_cases()


@pytest.fixture(params=["memory", "sqlite"])
def engine(request, tmp_path):
    store = "memory" if request.param == "memory" else tmp_path / "store.sqlite"
    with cbrkit.load(CONFIG, cases=CASES, store=store) as engine:
        yield engine


def describe_engine(engine):
    answer = engine.solve(QUERY)
    vocabularies = [vocabulary.values for vocabulary in engine.cases.table.vocabularies]
    events = [(event.revision, event.action, event.ids) for event in engine.history()]
    return dict(engine.cases), answer.to_json(), answer.plausible(0.8), vocabularies, events, len(engine.pending())


def change_cases(engine, **learn_options):
    engine.learn(QUERY | {"amount": 7}, {"route": "hold"}, id="new", **learn_options)
    engine.correct("2", {"amount": 3})
    engine.forget("3")
    engine.record(engine.solve(QUERY), "ticket")
    engine.reject(engine.solve(QUERY))


@pytest.mark.slow
def test_partition_equals_an_engine_with_its_cases_alone(engine):
    for key in KEYS:
        change_cases(engine.get_partition(key))
    for key in KEYS:
        expected = cbrkit.load(UNPARTITIONED, cases=[case for case in CASES if case["tenant"] == key])
        change_cases(expected, info={"tenant": key})
        assert describe_engine(engine.get_partition(key)) == describe_engine(expected)


@pytest.mark.parametrize("convert", [pa.Table.from_pylist, lambda cases: pa.Table.from_pylist(cases).to_pandas()])
def test_columnar_sources_are_divided_like_records(engine, convert):
    other = cbrkit.load(CONFIG, cases=convert(CASES))
    assert dict(other.get_partition("globex").cases) == dict(engine.get_partition("globex").cases)


@pytest.mark.parametrize(
    "call",
    [
        lambda engine: engine.solve(QUERY),
        lambda engine: engine.retrieve_many([QUERY]),
        lambda engine: engine.learn(QUERY, {"route": "pay"}, info={"tenant": "acme"}),
        lambda engine: engine.forget("1"),
        lambda engine: engine.cases,
        lambda engine: engine.history(),
        lambda engine: engine.evaluate(),
    ],
)
def test_call_outside_a_partition_is_refused(engine, call):
    with pytest.raises(cbrkit.PartitionError, match="get_partition"):
        call(engine)


@pytest.mark.parametrize(
    "call",
    [
        lambda acme, other: acme.solve(QUERY | {"tenant": "globex"}),
        lambda acme, other: acme.learn(QUERY, {"route": "pay"}, info={"tenant": "ACME"}),
        lambda acme, other: acme.correct("1", {"tenant": "globex"}),
        lambda acme, other: acme.learn(other.solve(QUERY), {"route": "pay"}),
        lambda acme, other: acme.record(other.solve(QUERY)),
        lambda acme, other: acme.get_partition("globex"),
    ],
)
def test_another_partition_is_out_of_reach(engine, call):
    with pytest.raises(cbrkit.Error, match="partition"):
        call(engine.get_partition("acme"), engine.get_partition("globex"))
    assert engine.get_partition("acme").revision == 0


def test_batch_reports_the_rows_of_another_partition(engine):
    queries = [QUERY | {"tenant": tenant} for tenant in ("acme", "globex", None)]
    assert list(engine.get_partition("acme").solve_many(queries).errors) == [1]


def test_new_partition_is_listed_once_it_has_learned(engine):
    partition = engine.get_partition("initech")
    assert engine.list_partitions() == KEYS
    assert partition.learn(QUERY, {"route": "pay"}).case.info == {"tenant": "initech"}
    assert engine.list_partitions() == [*KEYS, "initech"]


@pytest.mark.parametrize("key", [None, "", "a\0b", "x" * 256, ["acme"]])
def test_invalid_key_is_refused(engine, key):
    with pytest.raises(cbrkit.PartitionError):
        engine.get_partition(key)


def test_only_the_parent_closes_the_store(engine):
    with engine.get_partition("acme") as partition:
        pass
    assert partition.solve(QUERY).solution
    engine.close()
    with pytest.raises(cbrkit.StoreError, match="closed"):
        partition.solve(QUERY)
    with pytest.raises(cbrkit.StoreError, match="closed"):
        engine.get_partition("globex")


def test_pickled_partition_has_its_changes(engine):
    partition = engine.get_partition("acme")
    partition.forget("1")
    assert dict(pickle.loads(pickle.dumps(partition)).cases) == dict(partition.cases)


def test_saved_partition_has_no_other_cases(engine, tmp_path):
    engine.get_partition("acme").save(tmp_path / "acme.yaml")
    assert cbrkit.load(tmp_path / "acme.yaml").list_partitions() == ["acme"]


SMALL_CONFIG = {"id": "id", "problem": {"x": "number"}, "partition_by": "tenant"}


def test_id_is_unique_within_its_partition():
    engine = cbrkit.load(SMALL_CONFIG, cases={"id": ["a", "a"], "x": [1, 2], "tenant": [7, 8]})
    assert engine.get_partition(8).cases["a"].problem == {"x": 2}
    with pytest.raises(cbrkit.DataError, match="the id 'a' is also that of"):
        cbrkit.load(SMALL_CONFIG, cases={"id": ["a", "a"], "x": [1, 2], "tenant": [7, 7]})


def test_row_without_a_key_is_refused():
    with pytest.raises(cbrkit.DataError, match="row 2, column 'tenant': the partition key is missing"):
        cbrkit.load(SMALL_CONFIG, cases={"id": ["a", "b"], "x": [1, 2], "tenant": ["acme", None]})


def test_date_order_is_that_of_the_whole_file(tmp_path):
    (tmp_path / "cases.csv").write_text("tenant,day\nacme,01/02/2024\nglobex,31/01/2024\n")
    engine = cbrkit.load({"problem": {"day": "date"}, "partition_by": "tenant"}, cases=tmp_path / "cases.csv")
    assert engine.get_partition("acme").cases[1].problem["day"].month == 2


def test_key_may_be_a_field_of_the_problem_model():
    class Claim(BaseModel):
        tenant: Literal["acme", "globex"]
        amount: float

    engine = cbrkit.load({"problem": Claim, "partition_by": "tenant"})
    assert engine.get_partition("acme").learn({"amount": 1}).case.problem == Claim(tenant="acme", amount=1)
    with pytest.raises(cbrkit.PartitionError, match=r"^(?!.*globex)"):
        engine.get_partition("initech")


@pytest.mark.parametrize("name", ["route", "amount"])
def test_unsuitable_attribute_is_refused(name):
    with pytest.raises(cbrkit.ConfigError, match="partition_by"):
        cbrkit.load(CONFIG | {"partition_by": name})


ROWS = [
    {"id": "a", "x": 1, "tenant": "acme"},
    {"id": "b", "x": 2, "tenant": "acme"},
    {"id": "c", "x": 3, "tenant": "globex"},
]


def list_values(engine):
    partitions = {key: engine.get_partition(key).cases for key in engine.list_partitions()}
    return {key: {id: case.problem["x"] for id, case in cases.items()} for key, cases in partitions.items()}


def test_learn_many_gives_each_row_the_key():
    partition = cbrkit.load(SMALL_CONFIG).get_partition("acme")
    partition.learn_many({"x": list(range(100))})
    result = partition.learn_many({"x": [1, 2, 3], "tenant": ["acme", None, "globex"]}, skip_invalid=True)
    assert list(result.errors) == [2]
    assert [case.info["tenant"] for case in partition.cases.values()] == ["acme"] * 102


def test_update_source_of_a_partition_touches_no_other():
    engine = cbrkit.load(SMALL_CONFIG, cases=ROWS)
    engine.get_partition("acme").update_source([{"id": "c", "x": 9}], deletes=["a"])
    assert list_values(engine) == {"acme": {"b": 2, "c": 9}, "globex": {"c": 3}}


def test_update_source_of_the_parent_routes_and_moves_rows():
    engine = cbrkit.load(SMALL_CONFIG, cases=ROWS)
    changes = engine.update_source([{"id": "a", "x": 5, "tenant": "globex"}, {"id": "d", "x": 6, "tenant": "new"}], "c")
    assert list_values(engine) == {"acme": {"b": 2}, "globex": {"a": 5}, "new": {"d": 6}}
    assert changes.case_count == 3


def test_update_source_of_the_parent_is_validated_as_a_whole():
    engine = cbrkit.load(SMALL_CONFIG, cases=ROWS)
    with pytest.raises(cbrkit.DataError, match="row 2"):
        engine.update_source([ROWS[0] | {"x": 5}, ROWS[2] | {"x": "large"}])
    assert list_values(engine) == {"acme": {"a": 1, "b": 2}, "globex": {"c": 3}}


def test_id_of_several_partitions_is_neither_moved_nor_deleted_by_the_parent():
    engine = cbrkit.load(SMALL_CONFIG, cases=[*ROWS, {"id": "a", "x": 4, "tenant": "globex"}])
    engine.update_source([{"id": "b", "x": 5, "tenant": "globex"}])
    assert list_values(engine) == {"acme": {"a": 1, "b": 2}, "globex": {"a": 4, "b": 5, "c": 3}}
    for call in (lambda: engine.update_source(deletes="a"), lambda: engine.purge("a")):
        with pytest.raises(cbrkit.DataError, match="occurs in the partitions 'acme', 'globex'"):
            call()


def test_reload_updates_one_partition_or_all(tmp_path):
    path = tmp_path / "cases.csv"
    path.write_text("id,x,tenant\na,1,acme\nb,2,globex\n")
    engine = cbrkit.load(SMALL_CONFIG, cases=path)
    acme, _ = engine.get_partition("acme"), engine.get_partition("globex")
    path.write_text("id,x,tenant\na,5,acme\nb,secret,globex\n")
    acme.reload()
    with pytest.raises(cbrkit.DataError, match="secret"):
        engine.reload()
    assert list_values(engine) == {"acme": {"a": 5}, "globex": {"b": 2}}
    path.write_text("id,x,tenant\nb,6,globex\nc,7,new\n")
    assert engine.reload().source_count == 2
    assert list_values(engine) == {"globex": {"b": 6}, "new": {"c": 7}}


@pytest.mark.parametrize("arguments", [{"ids": ["old", "new"]}, {"where": {"note": {"contains": "secret"}}}])
def test_purge_of_the_parent_leaves_no_byte(arguments, tmp_path):
    store = tmp_path / "store.sqlite"
    cbrkit.load(UNPARTITIONED, store=store).learn(
        {"note": "secret one"}, {"route": "pay"}, info={"tenant": "a"}, id="old"
    )
    engine = cbrkit.load(CONFIG, store=store)
    engine.get_partition("b").learn({"note": "secret two"}, {"route": "pay"}, id="new")
    engine.get_partition("b").learn({"note": "public"}, {"route": "pay"}, id="kept")
    assert sorted(engine.purge(**arguments).ids) == ["new", "old"]
    assert b"secret" not in store.read_bytes()
    assert list(cbrkit.load(CONFIG, store=store).get_partition("b").cases) == ["kept"]


def test_compact_of_the_parent_compacts_each_partition(engine):
    for key in KEYS:
        for amount in range(3):
            engine.get_partition(key).correct("1", {"amount": amount})
    assert engine.compact(keep_revisions=1) == 6
    assert [len(engine.get_partition(key).history()) for key in KEYS] == [1, 1, 1]


@pytest.mark.slow
def test_partition_is_evaluated_and_tuned_on_its_own_cases(engine):
    partition = engine.get_partition("acme")
    expected = cbrkit.load(UNPARTITIONED, cases=[case for case in CASES if case["tenant"] == "acme"])
    for options in ({}, {"folds": 3}, {"stream": True}):
        assert partition.evaluate(**options).figures == expected.evaluate(**options).figures
    assert partition.tune().learn(QUERY, {"route": "new"}).case.info == {"tenant": "acme"}


def test_declared_store_with_cases_argument_can_be_read(tmp_path):
    (tmp_path / "config.yaml").write_text("{problem: {x: number}, partition_by: tenant, store: store.sqlite}")
    assert len(cbrkit.load(tmp_path / "config.yaml", cases=ROWS).get_partition("acme").cases) == 2
