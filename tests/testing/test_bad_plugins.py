"""Each check catches a plugin that violates a contract."""

import itertools
import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cbrkit import Decision, Measure, Proposal
from cbrkit.io import Imported, Sheet
from cbrkit.retrieve import Candidates
from cbrkit.reuse import Adjustment, Reuser
from cbrkit.similarity import Gap, Pairwise
from cbrkit.store import Step
from cbrkit.testing import ConformanceError, check_measure, check_plugin
from cbrkit.testing.templates import (
    adapter,
    aggregate,
    importer,
    measure,
    policy,
    reader,
    retriever,
    reuser,
    reviser,
    store,
    type,
)

counter = itertools.count()


def create_flawed_plugin(base, examples=None, **methods):
    """Return a subclass of a working plugin that overrides `methods`."""
    keys = {"__doc__": "Flawed.", "__module__": __name__, "name": "flawed", **methods}
    return base.__class__("Flawed", (base,), keys | ({"examples": examples} if examples else {}))


def create_flawed_store(**methods):
    journal_class = store.DirectoryJournal.__class__("Flawed", (store.DirectoryJournal,), methods)
    return create_flawed_plugin(store.Starter, open=lambda self: journal_class(self.path))


def write_unlocked(self, after, decide):
    self.path.mkdir(exist_ok=True)
    if step := decide(self.read(after)):
        (self.path / f"{step.revision}.json").write_text(step.to_json())


def write_in_parent_only(self, after, decide, parent=os.getpid()):  # noqa: B008
    store.DirectoryJournal.write(self, after, decide if os.getpid() == parent else lambda steps: decide(steps) and None)


def write_swallowing_errors(self, after, decide):
    try:
        store.DirectoryJournal.write(self, after, decide)
    except InterruptedError:
        return


def read_rounded(self, after):
    def serialize_rounded(step):
        return json.dumps(json.loads(step.to_json(), parse_float=lambda text: round(float(text), 6)))

    return [Step.from_json(serialize_rounded(step)) for step in store.DirectoryJournal.read(self, after)]


def bind_stale_measure(self, attribute, cases):
    count = len(cases)
    return Pairwise(lambda query, case: 1.0 if query == case else 1 / (count + 1))


def bind_stale_reuser(self, cases):
    mean = float(cases.column("price").cells.mean()) if cases.schema.get("price") else 0
    return create_flawed_plugin(Reuser, reuse=lambda self, query, neighbours: Proposal({"price": mean}))()


def retrieve_false_distances(self, search, queries, request, left_out):
    for candidates in search.nearest(queries, request, left_out):
        neighbours = candidates.settled(request.form)
        yield Candidates.of(
            search.cases, request, candidates.positions, neighbours.starts, neighbours.rows, neighbours.distances / 2
        )


def choose_fewer_in_batch(self, metric, queries, pool, k):
    return np.arange(len(pool)) - pool.starts[pool.owners] < (k if len(queries) == 1 else 1)


def modify_case(self, query, proposal, neighbours):
    neighbours.cases.table.cells[neighbours.rows[0], 1] += 1
    return proposal


NUMBER_EXAMPLES = ({"type": "number", "samples": list(range(0, 300, 3))},)
PLUGINS_BY_VIOLATED_CONTRACT = {
    "read its samples": create_flawed_plugin(type.Starter, parse=lambda self, given: "same"),
    "take its own values": create_flawed_plugin(type.Starter, plain=lambda self, value: value[:2]),
    "with a ValueError": create_flawed_plugin(type.Starter, parse=lambda self, given: given.upper()),
    "from 0 to 1": create_flawed_plugin(measure.Starter, similarity=lambda self, query, case: 1.5),
    "the same each time": create_flawed_plugin(
        measure.Starter, similarity=lambda self, query, case: 1 / (next(counter) + 1)
    ),
    "each of its forms": create_flawed_plugin(
        measure.Starter, bind=lambda self, *_: Pairwise(self.similarity, pairs=lambda a, b: np.ones(len(a)))
    ),
    "what a scan finds": create_flawed_plugin(
        Measure, NUMBER_EXAMPLES, bind=lambda *_: Gap(7.0, shape=lambda x: (abs(x) == 150 / 7) * 1.0)
    ),
    "measure 'flawed' must depend on the live cases": create_flawed_plugin(Measure, bind=bind_stale_measure),
    "mean of its `power`": create_flawed_plugin(
        aggregate.Starter, total=lambda self, distances, weights: distances.min(axis=1)
    ),
    "parts that add up": create_flawed_plugin(aggregate.Starter, parts=lambda self, distances, weights: distances),
    "at most 5 positions": create_flawed_plugin(retriever.Starter, choose=lambda self, query, pool, k: range(k + 1)),
    "true distances": create_flawed_plugin(retriever.Starter, retrieve=retrieve_false_distances),
    "same cases in a batch": create_flawed_plugin(retriever.Starter, choose_many=choose_fewer_in_batch),
    "honour the filter": create_flawed_plugin(
        retriever.Starter,
        retrieve=lambda _, search, queries, request, left_out: search.nearest(queries, request._replace(where=None)),
    ),
    "whole solution": create_flawed_plugin(reuser.Starter, reuse=lambda *_: Proposal({})),
    "without a reason": create_flawed_plugin(reuser.Starter, reuse=lambda *_: Proposal(None)),
    "adding up to 1": create_flawed_plugin(
        reviser.Starter, revise=lambda _, q, p, neighbours: replace(p, support=neighbours.shares)
    ),
    "by its fast form": create_flawed_plugin(
        reuser.Starter, reuse_many=lambda self, queries, neighbours: np.ones((len(queries), 1))
    ),
    "reuser 'flawed' must depend on the live cases": create_flawed_plugin(reuser.Starter, bind=bind_stale_reuser),
    "explain by `adapt`": create_flawed_plugin(
        adapter.Starter, adapt_many=lambda _, q, n, old: {"price": old["price"].cells * 2}
    ),
    "same answer each time": create_flawed_plugin(
        adapter.Starter, adapt=lambda *_: [Adjustment("price", "", amount=next(counter))]
    ),
    "the cases changed": create_flawed_plugin(reviser.Starter, revise=modify_case),
    "reviser 'flawed' must give the same solutions": create_flawed_plugin(
        reviser.Starter,
        ({"min_similarity": 1},),
        revise_many=lambda self, proposed: proposed.cells[:, len(proposed.schema.problem) :],
    ),
    "can be committed": create_flawed_plugin(
        policy.Starter, decide=lambda *_: Decision(forget=["nobody"], reason="gone")
    ),
    "its notes alone": create_flawed_plugin(policy.Starter, decide=lambda *_: Decision(reason=str(next(counter)))),
    "that is empty": create_flawed_plugin(
        policy.Starter, decide=lambda _, c, answer, cases: Decision(reason=str(answer.matches[0]))
    ),
    "one length": create_flawed_plugin(
        reader.Starter, read=lambda self, path, reading: Sheet(str(path), {"a": [1]}, 2)
    ),
    "damaged file": create_flawed_plugin(
        reader.Starter, read=lambda _, p, r: Sheet(str(p), {"a": [p.read_bytes()[0]]}, 1)
    ),
    "config that loads": create_flawed_plugin(
        importer.Starter, convert=lambda *_: Imported({"problem": {"a": "float"}})
    ),
    "every value as it was given": create_flawed_store(read=read_rounded),
    "swallowed": create_flawed_store(write=write_swallowing_errors),
    "keep writers apart": create_flawed_store(write=write_unlocked),
    "acknowledged case": create_flawed_store(write=write_in_parent_only),
    "a new engine the same": create_flawed_plugin(
        store.Starter, open=lambda self: store.DirectoryJournal(Path(f"{self.path}{next(counter)}"))
    ),
    "docstring": create_flawed_plugin(measure.Starter, __doc__=None),
    "options that it takes": create_flawed_plugin(measure.Starter, ({"length": 0},)),
    "options that it writes": create_flawed_plugin(
        measure.Starter, to_config=lambda self: {"use": "flawed", "length": self.length + 1}
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("contract", PLUGINS_BY_VIOLATED_CONTRACT)
def test_a_flaw_is_caught(contract):
    with pytest.raises(ConformanceError, match=contract):
        check_plugin(PLUGINS_BY_VIOLATED_CONTRACT[contract])


def test_a_plain_function_can_be_checked():
    check_measure(lambda query, case: min(query, case) / max(query, case), "number", [1, 2, 50])
    with pytest.raises(ConformanceError, match="ZeroDivisionError"):
        check_measure(lambda query, case: min(query, case) / max(query, case), "number", [0, 2, 50])
