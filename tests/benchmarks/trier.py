"""The same retrieval in CBRkit (University of Trier). It shares our import name, so it runs in an environment of
its own, made with Python 3.13 on first use. TRIER_PYTHON names that interpreter if it is not on the path.
"""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import cbrkit
from tests.benchmarks import data
from tests.benchmarks.baselines import limit_threads
from tests.benchmarks.timing import format_duration, print_table, time_best

ENVIRONMENT = Path(__file__).parents[2] / ".venv-trier"
PROGRAM = """
import json, sys, time
from importlib.metadata import version
import cbrkit

cases, queries, spans = json.load(sys.stdin)
linear, equality = cbrkit.sim.numbers.linear, cbrkit.sim.generic.equality
measures = {name: linear(max=span) if span else equality() for name, span in spans.items()}
similarity = cbrkit.sim.attribute_value(attributes=measures, aggregator=cbrkit.sim.aggregator("mean"))
retriever = cbrkit.retrieval.dropout(cbrkit.retrieval.build(similarity), limit=10)
cases, start = dict(enumerate(cases)), time.perf_counter()
results = [cbrkit.retrieval.apply_query(cases, query, retriever) for query in queries]
seconds = (time.perf_counter() - start) / len(queries)
print(json.dumps([version("cbrkit"), seconds, [[r.similarities[id].value for id in r.ranking] for r in results]]))
"""


def prepare_interpreter():
    if not (ENVIRONMENT / "ready").exists():
        python = shutil.which(os.environ.get("TRIER_PYTHON", "python3.13"))
        if python is None:
            return None
        subprocess.run([python, "-m", "venv", ENVIRONMENT], check=True)
        subprocess.run([ENVIRONMENT / "bin/python", "-m", "pip", "install", "--quiet", "cbrkit"], check=True)
        (ENVIRONMENT / "ready").touch()
    return ENVIRONMENT / "bin/python"


def compare_retrieval(python, name):
    cases, queries = data.split_queries(data.load_table(name))
    engine = cbrkit.load(data.build_config(cases) | {"retrieve": {"aggregate": "mean", "k": 10}}, cases=cases)
    spans = {column: float(np.ptp(cases[column])) for column in queries.select_dtypes("number")}
    payload = [
        cases[queries.columns].to_dict("records"),
        queries[:3].to_dict("records"),
        dict.fromkeys(queries) | spans,
    ]
    with tempfile.TemporaryDirectory() as directory:
        command = [python, "-I", "-c", PROGRAM]
        process = subprocess.run(
            command, input=json.dumps(payload), cwd=directory, check=True, stdout=subprocess.PIPE, text=True
        )
    version, peer_seconds, similarities = json.loads(process.stdout)
    np.testing.assert_allclose(engine.retrieve_many(queries[:3]).similarities, similarities, 1e-9)
    records = queries[:200].to_dict("records")
    own_seconds = time_best(
        lambda: [[match.similarity for match in engine.retrieve(query)] for query in records]
    ) / len(records)
    return (
        name,
        f"{len(cases):,}",
        format_duration(own_seconds),
        f"{format_duration(peer_seconds)} ({version})",
        f"{peer_seconds / own_seconds:,.0f}×",
    )


def main():
    if (python := prepare_interpreter()) is None:
        print("\nCBRkit (Trier) was not run: it needs Python 3.13. Set TRIER_PYTHON.")
        return
    with limit_threads(1):
        header = ["Table", "Cases", "cbrkit", "CBRkit (Trier)", "Ratio"]
        print_table(
            "One `retrieve`, k = 10, `mean`",
            header,
            (compare_retrieval(python, name) for name in ("diamonds", "magic")),
        )
