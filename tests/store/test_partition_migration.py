"""Steps that were stored before the config had `partition_by` count in the partitions of their cases."""

import pytest

import cbrkit

CASES = [
    {"id": f"{tenant}-{x}", "tenant": tenant, "x": x + offset, "y": tenant}
    for tenant, offset in (("acme", 0), ("globex", 100))
    for x in range(4)
]


@pytest.fixture(params=["id", None])
def config(request, tmp_path):
    return {
        "cases": CASES,
        "id": request.param,
        "problem": {"x": "number"},
        "solution": {"y": "category"},
        "info": ["tenant"],
        "retrieve": {"k": 2},
        "store": tmp_path / "store.sqlite",
    }


def load_partitioned(config):
    return cbrkit.load(config | {"partition_by": "tenant"})


def list_values(engine):
    return sorted(case.problem["x"] for case in engine.cases.values())


def write_history(config):
    engine = cbrkit.load(config)
    ids = list(engine.cases)
    engine.learn({"x": 110}, {"y": "g"}, info={"tenant": "globex"}, id="g1")
    engine.learn({"x": 10}, {"y": "a"}, info={"tenant": "globex"}, id="a1")
    engine.correct("a1", {"tenant": "acme"})
    engine.forget([ids[0], ids[4]])
    engine.correct(ids[1], {"x": 1.5})
    engine.correct(ids[7], {"tenant": "acme"})
    engine.learn({"x": 11}, {"y": "a"}, info={"tenant": "acme"}, id="a2")
    engine.undo()
    engine.record(engine.solve({"x": 2.4}), "ticket")
    engine.reject(engine.solve({"x": 101.4}))
    return engine


@pytest.mark.parametrize("has_written", [False, True])
def test_earlier_steps_count_in_their_partition(config, has_written):
    write_history(config)
    if has_written:
        load_partitioned(config).get_partition("initech").learn({"x": 0}, {"y": "i"})
    engine = load_partitioned(config)
    acme, globex = engine.get_partition("acme"), engine.get_partition("globex")
    assert list_values(acme) == [1.5, 2, 3, 10, 103]
    assert list_values(globex) == [101, 102, 110]
    assert [answer.id for answer in acme.pending()] == ["ticket"]
    assert globex.pending() == []
    assert globex.solve({"x": 101.4}).solution == {"y": "g"}
    assert [event.revision for event in acme.history()] == list(range(1, 9))
    assert "globex'" not in str([event.to_json()["changes"][0] for event in acme.history("a1")])
    assert engine.notices == []


def test_earlier_steps_can_be_continued(config):
    write_history(config)
    engine, reader = load_partitioned(config), load_partitioned(config).get_partition("acme")
    acme = engine.get_partition("acme")
    acme.confirm("ticket")
    acme.undo(3)
    assert list_values(reader) == [0, 1.5, 2, 2.4, 3, 10, 103]
    assert sum(acme.track_record(id).confirmed for id in acme.cases) == 2


def test_partition_by_can_be_removed_until_the_first_write(config):
    expected = dict(write_history(config).cases)
    partition = load_partitioned(config).get_partition("acme")
    assert dict(cbrkit.load(config).cases) == expected
    partition.forget("a1")
    with pytest.raises(cbrkit.StoreError, match="no `partition_by`"):
        cbrkit.load(config)


def test_writes_of_an_outdated_process_are_not_lost(config):
    outdated = write_history(config)
    load_partitioned(config).get_partition("globex").learn({"x": 120}, {"y": "g"})
    outdated.learn({"x": 130}, {"y": "g"}, info={"tenant": "globex"})
    assert list_values(load_partitioned(config).get_partition("globex")) == [101, 102, 110, 120, 130]


def test_stored_case_without_a_key_is_reported(config):
    cbrkit.load(config).learn({"x": 5}, {"y": "a"}, id="keyless")
    with pytest.raises(cbrkit.StoreError, match="'keyless' have no valid tenant"):
        load_partitioned(config)


def test_answer_from_several_partitions_shows_in_none(config):
    config["cases"] = [case | {"y": "same"} for case in CASES]
    engine = cbrkit.load(config)
    engine.record(engine.solve({"x": 51.4}))
    engine.forget(next(iter(engine.cases)))
    load_partitioned(config).get_partition("acme").undo()
    partitioned = load_partitioned(config)
    assert [partitioned.get_partition(key).pending() for key in ("acme", "globex")] == [[], []]
    assert "belong to no partition" in partitioned.notices[0]
