import csv
import io
import json
from pathlib import Path

import pytest

import cbrkit

CONFIG = "cases: c.csv\nid: key\nproblem: {x: number}\nsolution: {y: category}\ninfo: [note]\nretrieve: {k: 3}\n"
CASES = "key,x,y,note\n" + "".join(f"k{index},{index},{y},\n" for index, y in enumerate("aabaabbbbb"))


@pytest.fixture
def run_command(run_cli):
    Path("c.yaml").write_text(CONFIG)
    Path("c.csv").write_text(CASES)

    def run_command(name, *arguments, expected_exit_code=0):
        result = run_cli(name, "c.yaml", *arguments)
        assert result.exit_code == expected_exit_code, result.stderr
        return result.stdout if expected_exit_code < 2 else result.stderr

    return run_command


def load_cases():
    return cbrkit.load("c.yaml").cases


def test_learn_correct_forget_history_and_undo(run_command):
    assert run_command("learn", "X=20", "y=c", "note==1+1", "key=new", "--actor", "=desk").startswith(
        "Learned case new"
    )
    assert json.loads(run_command("learn", "x=20", "y=C", "note==1+1", "--id", "new", "--format", "json"))["retained"]
    run_command("correct", "new", "y=d", "note=", "--reason", "typo \x1b[2J")
    assert load_cases()["new"].solution == {"y": "d"}
    assert load_cases()["new"].info == {"note": None}
    assert run_command("forget", "k0", "k1") == "Forgot 2 cases.\n"
    table = run_command("history", "new")
    assert "y c -> d" in table
    assert "\x1b" not in table
    assert "k0" not in table
    assert next(csv.DictReader(io.StringIO(run_command("history", "--format", "csv"))))["actor"] == "'=desk"
    assert [event["action"] for event in json.loads(run_command("history", "-n", 2, "--format", "json"))] == [
        "correct",
        "forget",
    ]
    assert "restored k0" in run_command("undo")
    assert len(load_cases()) == 11


def test_values_use_config_read_options(run_command):
    Path("c.yaml").write_text(CONFIG + "read: {decimal: ',', units: [kg]}\n")
    run_command("learn", "x=1.250,5 kg", "y=c", "--id", "new")
    assert load_cases()["new"].problem == {"x": 1250.5}
    assert "new" in run_command("retrieve", "x=1", "--where", "x>1.250,4")
    assert "ambiguous" in run_command("correct", "new", "x=60.000", expected_exit_code=2)


def test_reject_confirm_and_correct_record_outcomes(run_command):
    for id in ("t1", "t2", "t3"):
        run_command("solve", f"x=8.{id[1]}", "--record", id)
    assert [line.split()[0] for line in run_command("pending").splitlines()[2:]] == ["t1", "t2", "t3"]
    assert "y=b will not be proposed" in run_command("reject", "t1", "--reason", "no")
    assert json.loads(run_command("solve", "x=8.1", "--format", "json"))["solution"] == {"y": "a"}
    run_command("confirm", "t2", "note=fine")
    run_command("correct", "t3", "y=z")
    assert [(case.solution["y"], case.info["note"]) for case in load_cases().values()][10:] == [
        ("b", "fine"),
        ("z", None),
    ]
    assert run_command("pending", "--format", "json") == "[]\n"
    assert "1 confirmed, 1 corrected, 1 rejected" in run_command("history", "k8")


def test_maintain_changes_nothing_without_apply(run_command):
    assert "its neighbours vote 'a', not 'b'" in run_command("maintain", "enn")
    assert not Path("c.sqlite").exists()
    plan = json.loads(run_command("maintain", "enn", "--apply", "--format", "json"))
    assert "k2" in plan["forget"]
    assert plan["revision"] == 1
    assert len(load_cases()) == plan["size_after"]


def test_check_fails_on_expectation_or_when_strict(run_command):
    assert "mislabelled: case k2" in run_command("check")
    run_command("check", "--strict", expected_exit_code=1)
    Path("c.yaml").write_text(CONFIG + "expect:\n- {name: high, query: {x: 9}, solution: {y: a}}\n")
    assert "failed expectation: high" in run_command("check", expected_exit_code=1)
    assert not json.loads(run_command("check", "--format", "json", expected_exit_code=1))["expectations"][0]["holds"]


def test_export_and_copy_store(run_command, run_cli):
    run_command("forget", "k0")
    run_command("export", "out.csv")
    run_command("export", "-o", "out.json")
    assert Path("out.csv").read_text().splitlines()[:2] == ["key,x,y,note", "k1,1.0,a,"]
    assert run_cli("copy-store", "c.sqlite", "copy.sqlite").exit_code == 0
    assert "forgotten k0" in run_command("history", "--store", "copy.sqlite")
    assert run_cli("copy-store", "c.sqlite", "memory").exit_code == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["learn", "x=1"], "has no y"),
        (["learn", "x=1", "yy=a"], "did you mean 'y'"),
        (["learn", "x=soon", "y=a"], "not a number"),
        (["correct", "k1"], "nothing to correct"),
        (["forget", "k1", "k99"], "'k99'"),
        (["confirm", "t9"], "'t9'"),
        (["undo"], "nothing to undo"),
        (["export", "out.doc"], "unknown format"),
        (["maintain", "tidy"], "drop3"),
    ],
)
def test_usage_error_exits_with_2_and_writes_nothing(run_command, arguments, message):
    assert message in run_command(*arguments, expected_exit_code=2)
    assert sorted(path.name for path in Path().iterdir()) == ["c.csv", "c.yaml"]
