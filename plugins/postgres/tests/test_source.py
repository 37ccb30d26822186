"""Cases that are read from an application's PostgreSQL table."""

import pytest

import cbrkit

CONFIG = {"id": "id", "problem": {"amount": "number"}, "solution": {"route": "category"}}


@pytest.fixture
def source_url(server):
    server.execute_sql("DROP TABLE IF EXISTS claims")
    server.execute_sql("CREATE TABLE claims (id int PRIMARY KEY, amount numeric, route text)")
    server.execute_sql("INSERT INTO claims VALUES (9, 90.5, 'deny'), (7, 10, 'pay')")
    return server.get_url(user=f"app:{server.password}")


def test_table_is_read_in_primary_key_order(source_url):
    cases = cbrkit.load(CONFIG | {"cases": source_url, "read": {"sheet": "claims"}}).cases
    assert [(id, case.problem["amount"]) for id, case in cases.items()] == [("7", 10), ("9", 90.5)]


def test_query_may_contain_percent_signs_and_colons(source_url):
    query = "SELECT * FROM claims WHERE route LIKE 'p%' AND route::text != ':a;'"
    assert list(cbrkit.load(CONFIG | {"cases": source_url, "read": {"query": query}}).cases) == ["7"]


@pytest.mark.parametrize(
    "query", ["SELECT 1; DROP TABLE claims", "WITH gone AS (DELETE FROM claims RETURNING *) SELECT * FROM gone"]
)
def test_query_cannot_write(source_url, query):
    with pytest.raises(cbrkit.DataError, match=r"single SELECT|read-only"):
        cbrkit.load(CONFIG | {"cases": source_url, "read": {"query": query}})


def test_password_is_not_shown_or_saved(source_url, server, tmp_path):
    engine = cbrkit.load(CONFIG | {"cases": source_url, "read": {"sheet": "claims"}})
    engine.save(tmp_path / "saved.yaml")
    texts = [repr(engine.config), str(engine.config.to_config()), (tmp_path / "saved.yaml").read_text()]
    assert not any(server.password in text for text in texts)


def test_reload_keeps_a_batch_and_a_correction_in_a_postgres_store(source_url, server, url):
    config = CONFIG | {"cases": source_url, "read": {"sheet": "claims"}, "store": url}
    with cbrkit.load(config) as engine:
        engine.learn_many({"amount": list(range(100)), "route": ["pay"] * 100})
        engine.correct("7", {"route": "review"})
        server.execute_sql("UPDATE claims SET amount = 11 WHERE id = 7")
        engine.reload()
        assert engine.cases["7"] == cbrkit.Case("7", {"amount": 11}, {"route": "review"})
        with cbrkit.load(config) as fresh:
            assert list(engine.cases.values()) == list(fresh.cases.values())
