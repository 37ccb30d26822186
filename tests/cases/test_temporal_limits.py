"""The first and the last datetime, and time zones without a system database."""

import datetime as dt
import os
import subprocess
import sys

import pyarrow as pa
import pytest

import cbrkit

LIMITS = [dt.datetime.min, dt.datetime(9999, 12, 31, 23, 59, 59), dt.datetime.max]


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo", "America/New_York"])
@pytest.mark.parametrize("column", [LIMITS, list(map(str, LIMITS)), pa.array(LIMITS)])
def test_limits_are_valid_in_tables_and_in_the_store(zone, column, tmp_path):
    config = {"problem": {"end": {"type": "datetime", "zone": zone}}}
    options = {"cases": {"end": column}, "store": tmp_path / "store.sqlite"}
    engine = cbrkit.load(config, **options)
    for moment in LIMITS:
        engine.learn({"end": moment})
    cases = cbrkit.load(config, **options).cases
    assert [case.problem["end"].replace(tzinfo=None) for case in cases.values()] == LIMITS * 2


@pytest.mark.parametrize("name", ["cases.csv", "cases.parquet", "cases.json"])
def test_limits_survive_an_export(name, tmp_path):
    config = {"problem": {"end": "datetime"}}
    cbrkit.load(config, cases={"end": LIMITS}).export(tmp_path / name)
    assert [case.problem["end"] for case in cbrkit.load(config, cases=tmp_path / name).cases.values()] == LIMITS


@pytest.mark.slow
def test_zones_need_no_system_database():
    program = "from cbrkit.cases import DateTime; print(DateTime(zone='Europe/Berlin').read('2024-07-01 12:00Z'))"
    environment = os.environ | {"PYTHONTZPATH": ""}  # as on Windows
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert output.strip() == "2024-07-01 14:00:00+02:00"
