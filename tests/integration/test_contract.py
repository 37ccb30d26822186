from pathlib import Path

import pytest
import yaml

import cbrkit

EXAMPLES = yaml.safe_load(Path(__file__).with_name("contract.yaml").read_text())
CALLS = ("retrieve", "solve", "learn", "correct", "forget", "evaluate")


def run_step(engine, step):
    name = next(name for name in CALLS if name in step)
    arguments = {"learn": step[name], "correct": step[name], "evaluate": []}.get(name, [step[name]])
    return getattr(engine, name)(*arguments, **step.get("options", {}))


def approximate_numbers(expected):
    if isinstance(expected, dict):
        return {key: approximate_numbers(value) for key, value in expected.items()}
    if isinstance(expected, list):
        return [approximate_numbers(value) for value in expected]
    return pytest.approx(expected, abs=1e-6) if type(expected) in (int, float) else expected


def get_result_field(result, key):
    if key == "ids":
        return [match.case.id for match in result]
    if key in ("distances", "similarities"):
        return [match.distance if key == "distances" else match.similarity for match in result]
    return getattr(result, key)


@pytest.mark.parametrize("source", ["mapping", "file"])
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example["name"])
def test_example(example, source, tmp_path):
    config = example["config"]
    if source == "file":
        config = tmp_path / "config.yaml"
        config.write_text(yaml.safe_dump(example["config"], sort_keys=False))
    engine = cbrkit.load(config)
    for step in example["steps"]:
        if "error" in step:
            with pytest.raises(cbrkit.Error) as raised:
                run_step(engine, step)
            assert all(word in str(raised.value) for word in step["error"])
            continue
        result = run_step(engine, step)
        for key in step.keys() - {*CALLS, "options"}:
            assert get_result_field(result, key) == approximate_numbers(step[key]), step
        if source == "file":
            engine = cbrkit.load(config)
