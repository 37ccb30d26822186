"""`partition_by` on a PostgreSQL store."""

import cbrkit

CONFIG = {"problem": {"x": "number"}, "info": ["tenant"]}


def test_earlier_and_new_steps_stay_in_their_partitions(url):
    outdated = cbrkit.load(CONFIG, store=url)
    for x, tenant in enumerate(["acme", "ACME", "acme"]):
        outdated.learn({"x": x, "tenant": tenant}, id=x)
    with cbrkit.load(CONFIG | {"partition_by": "tenant"}, store=url) as engine:
        engine.get_partition("ACME").learn({"x": 3}, id=3)
        engine.purge("0")
    outdated.learn({"x": 4, "tenant": "ACME"}, id=4)
    outdated.close()
    with cbrkit.load(CONFIG | {"partition_by": "tenant"}, store=url) as engine:
        cases = {key: list(engine.get_partition(key).cases) for key in engine.list_partitions()}
        assert cases == {"ACME": ["1", "3", "4"], "acme": ["2"]}
        assert engine.get_partition("ACME").revision == 3
