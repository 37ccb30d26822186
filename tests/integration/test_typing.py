"""What `mypy --strict` sees in an application."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# An unused ignore comment is an error under --strict, so each one asserts that its line is rejected.
APPLICATION = """
from typing import Any, assert_type

from pydantic import BaseModel

import cbrkit


class Flat(BaseModel):
    area: float


class Rent(BaseModel):
    amount: float


engine = cbrkit.load({"problem": Flat, "solution": Rent, "cases": "flats.csv"})
assert_type(engine, cbrkit.Engine[Flat, Rent])
assert_type(cbrkit.load("flats.yaml", models={"problem": Flat, "solution": Rent}), cbrkit.Engine[Flat, Rent])
assert_type(cbrkit.load({"problem": {"area": "number"}, "solution": Rent}), cbrkit.Engine[Any, Rent])
assert_type(cbrkit.load("flats.yaml"), cbrkit.Engine[Any, Any])

answer = engine.solve(Flat(area=50))
assert_type(answer, cbrkit.Answer[Rent])
assert_type(answer.solution, Rent | None)
assert_type(engine.solve_many([])[0].solution, Rent | None)
assert_type(engine.cases["1"].problem, Flat)
assert_type(engine.retrieve(Flat(area=50))[0].case.solution, Rent)
assert_type(engine.learn(Flat(area=50), Rent(amount=1)).case.problem, Flat)

cbrkit.laod("flats.yaml")  # type: ignore[attr-defined]
engine.cases["1"].problem.aera  # type: ignore[attr-defined]
engine.solve({}, wieghts={})  # type: ignore[call-arg]
"""


@pytest.mark.slow
def test_types_follow_the_application_models():
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "-c", APPLICATION]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
