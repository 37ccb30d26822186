import pytest

import cbrkit
from cbrkit.core import fold, fold_text

EQUIVALENT_TEXTS = [
    ("izmir", "İzmir"),
    ("DİYARBAKIR", "Diyarbakır"),
    ("A12", "Ａ１２"),
    ("office", "oﬃce"),
    ("MHz", "㎒"),
]
ATTRIBUTES = [
    {"type": "category"},
    *(
        {"type": "text", "measure": measure}
        for measure in ("tfidf", "bm25", "levenshtein", "jaro_winkler", "ngrams", "substring", "pattern")
    ),
    {"type": "string", "measure": {"use": "pattern", "syntax": "regex"}},
]


def compute_similarity(attribute, query, stored):
    engine = cbrkit.load({"problem": {"label": attribute}, "cases": [{"label": stored}]})
    return engine.retrieve({"label": query})[0].similarity


@pytest.mark.parametrize("attribute", [*ATTRIBUTES, "set"], ids=str)
def test_compatibility_variants_are_equal(attribute):
    for first, second in EQUIVALENT_TEXTS:
        assert compute_similarity(attribute, first, second) == pytest.approx(1)
        assert compute_similarity(attribute, second, first) == pytest.approx(1)


@pytest.mark.parametrize("attribute", ATTRIBUTES, ids=str)
def test_accents_are_ignored_only_with_the_option(attribute):
    assert compute_similarity(attribute, "lodz", "Łódź") < 1
    assert compute_similarity(attribute | {"ignore_accents": True}, "lodz", "Łódź") == pytest.approx(1)


def test_taxonomy_folds_its_concepts():
    measure = {"use": "taxonomy", "tree": {"Türkiye": ["İzmir", "Muğla"]}}
    attribute = {"type": "category", "ignore_accents": True, "measure": measure}
    assert compute_similarity(attribute, "izmir", "mugla") == compute_similarity(attribute, "İzmir", "Muğla") > 0


def test_vowel_marks_are_not_accents():
    assert fold_text("किला", ignore_accents=True) != fold_text("कल", ignore_accents=True)


def test_declared_compatibility_variants_remain_distinct():
    assert compute_similarity({"type": "category", "values": ["m²", "m2"]}, "M2", "m²") == 0


def test_column_names_keep_their_stored_form():
    assert fold("Ｍ²") == "ｍ²"


@pytest.mark.parametrize("attribute", ["category", "set", "sequence"])
def test_rejection_with_a_format_1_fingerprint_still_applies(attribute, tmp_path, monkeypatch):
    config = {
        "problem": {"city": attribute},
        "solution": {"plan": "category"},
        "cases": [{"city": "İzmir", "plan": "a"}] * 2 + [{"city": "İzmir", "plan": "b"}],
        "store": str(tmp_path / "store.sqlite"),
    }
    with monkeypatch.context() as patch:  # format 1 was first written with `fold` as the key of a label
        patch.setattr("cbrkit.cases.types.base.fold_text", lambda text, ignore_accents: fold(text))
        writer = cbrkit.load(config)
        writer.reject(writer.solve({"city": "İzmir"}))
    engine = cbrkit.load(config)
    assert engine.solve({"city": "izmir"}).solution == {"plan": "b"}
    assert engine.solve_many([{"city": "izmir"}]).solutions["plan"].tolist() == ["b"]
    engine.learn({"city": "IZMIR"}, {"plan": "a"})
    assert engine.solve({"city": "İzmir"}).solution == {"plan": "a"}
