import pytest
from cbrkit_embeddings import Embedding
from cbrkit_embeddings.encoder import Encoder, get_encoder
from cbrkit_embeddings.model_files import DEFAULT_MODEL

import cbrkit
from cbrkit.testing import check_plugin

pytestmark = pytest.mark.slow

TEXTS = ["The automobile will not start", "My invoice is wrong", "Water drips from the ceiling"]


@pytest.fixture(autouse=True)
def embedded_texts(monkeypatch, tmp_path):
    get_encoder(DEFAULT_MODEL, None, None, None)  # before XDG_CACHE_HOME changes, which the hub client also reads
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    texts = []
    embed = Encoder.embed_text
    monkeypatch.setattr(
        Encoder, "embed_text", lambda self, text, prefix: texts.append(text) or embed(self, text, prefix)
    )
    return texts


def load_engine(measure="embedding"):
    problem = {"symptom": {"type": "text", "measure": measure}}
    return cbrkit.load({"problem": problem, "cases": [{"symptom": text} for text in TEXTS]})


def test_synonyms_match_without_common_words():
    engine = load_engine()
    queries = ["dead car engine", "billing mistake", "leaking roof"]
    assert [engine.retrieve({"symptom": query})[0].case.id for query in queries] == ["1", "2", "3"]
    assert engine.retrieve({"symptom": TEXTS[1]})[0].similarity == 1


def test_each_text_is_embedded_once(embedded_texts):
    engine = load_engine()
    first_matches = engine.retrieve({"symptom": "leaking roof"})
    assert first_matches[0].local["symptom"] == pytest.approx(first_matches[0].similarity)
    learned_id = engine.learn({"symptom": "a roof that leaks"}, {}).case.id
    assert engine.retrieve({"symptom": "leaking roof"})[0].case.id == learned_id
    assert sorted(embedded_texts) == sorted([*TEXTS, "leaking roof", "a roof that leaks"])
    embedded_texts.clear()
    assert [match.distance for match in load_engine().retrieve({"symptom": "leaking roof"})] == [
        match.distance for match in first_matches
    ]
    assert embedded_texts == ["leaking roof"]


def test_directory_without_model_is_rejected(tmp_path):
    with pytest.raises(cbrkit.Error, match="cannot load the model"):
        load_engine({"use": "embedding", "model": str(tmp_path)}).retrieve({"symptom": "x"})


def test_plugin_conforms():
    check_plugin(Embedding)


def test_purge_erases_the_vector_from_the_disk_cache(embedded_texts, tmp_path):
    engine = load_engine()
    engine.retrieve({"symptom": "leaking roof"})
    vector = get_encoder(DEFAULT_MODEL, None, None, None).embed_text(TEXTS[1], "").tobytes()
    cache_path = tmp_path / "cbrkit" / "embeddings.sqlite"
    assert vector[:64] in cache_path.read_bytes()
    engine.purge("2")
    embedded_texts.clear()
    engine.retrieve({"symptom": "leaking roof"})
    assert vector[:64] not in cache_path.read_bytes()
    assert embedded_texts == ["leaking roof"]


def test_full_width_text_equals_its_plain_form_and_is_purged(embedded_texts, tmp_path):
    engine = load_engine()
    engine.learn({"symptom": "ｅｒｒｏｒ Ａ１２"}, {}, id="wide")
    assert engine.retrieve({"symptom": "error A12"})[0].similarity == 1
    vector = get_encoder(DEFAULT_MODEL, None, None, None).embed_text("error A12", "").tobytes()
    cache_path = tmp_path / "cbrkit" / "embeddings.sqlite"
    assert vector[:64] in cache_path.read_bytes()
    engine.purge("wide")
    assert vector[:64] not in cache_path.read_bytes()
