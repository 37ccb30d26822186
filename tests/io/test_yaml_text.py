import pytest

import cbrkit
from cbrkit.io.yaml_text import read_yaml


@pytest.mark.parametrize(
    ("text", "hint"), [("x: number\n  weight: 2", "several options"), (r'cases: "C:\Users\a.csv"', "single quotes")]
)
def test_common_syntax_errors_have_a_hint(text, hint, tmp_path):
    (path := tmp_path / "a.yaml").write_text(text)
    with pytest.raises(cbrkit.ConfigError, match=hint):
        read_yaml(path)


def test_ordinary_aliases_and_merges_work(tmp_path):
    (path := tmp_path / "a.yaml").write_text("a: &a {x: 010, y: NO}\nb: {<<: *a, y: 12:30, '<<': ~}\nc: *a\n")
    document = read_yaml(path)
    assert document.content["b"] == {"x": "010", "y": "12:30", "<<": None}
    assert document.content["c"] == {"x": "010", "y": "NO"}
    assert document.find_line_number(["b", "y"]) == 2


def test_duplicate_key_is_rejected(tmp_path):
    path = tmp_path / "a.yaml"
    path.write_text("a: 1\nb: 2\na: 3\n")
    with pytest.raises(cbrkit.ConfigError, match=r"a\.yaml:3: the key 'a' is there twice"):
        read_yaml(path)
