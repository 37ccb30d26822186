"""The encoder follows each model's settings. Variants of the default model supply the settings that it lacks."""

import fnmatch
import json

import numpy as np
import pytest
from cbrkit_embeddings import model_files
from cbrkit_embeddings.encoder import Encoder
from cbrkit_embeddings.model_files import DEFAULT_MODEL, DEFAULT_MODEL_REVISION, GRAPH_FILE, SETTINGS_FILES
from cbrkit_embeddings.settings import read_model_settings

import cbrkit

pytestmark = pytest.mark.slow

CASE_TEXT = "Water drips from the ceiling"
QUERY_TEXT = "leaking roof"


@pytest.fixture(scope="module")
def default_directory():
    return model_files.fetch_model(DEFAULT_MODEL, None)


@pytest.fixture(scope="module")
def compute_token_vectors(default_directory):
    """Run the default model with the libraries alone."""
    import onnxruntime  # after the plugin, which disables its telemetry
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(default_directory / "tokenizer.json")).compile()
    session = onnxruntime.InferenceSession(default_directory / GRAPH_FILE)

    def run_model(text):
        token_ids = np.array([tokenizer.encode(text, padding=None).ids], np.int64)
        inputs = {"input_ids": token_ids, "attention_mask": token_ids * 0 + 1, "token_type_ids": token_ids * 0}
        return session.run(None, inputs)[0][0]

    return run_model


@pytest.fixture
def create_variant(default_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def create_directory(json_files, name="variant"):
        directory = tmp_path / name
        (directory / "onnx").mkdir(parents=True)
        for file_name in (GRAPH_FILE, "tokenizer.json"):
            (directory / file_name).symlink_to(default_directory / file_name)
        for file_name, content in json_files.items():
            (directory / file_name).parent.mkdir(exist_ok=True)
            (directory / file_name).write_text(json.dumps(content))
        return str(directory)

    return create_directory


def retrieve_match(query=QUERY_TEXT, **options):
    problem = {"symptom": {"type": "text", "measure": {"use": "embedding", **options}}}
    return cbrkit.load({"problem": problem, "cases": [{"symptom": CASE_TEXT}]}).retrieve({"symptom": query})[0]


def approximate_cosine(a, b):
    return pytest.approx(a @ b / np.linalg.norm(a) / np.linalg.norm(b), abs=1e-5)


@pytest.mark.parametrize(
    ("pooling_config", "pool_vectors"),
    [
        ({}, lambda vectors: vectors.mean(axis=0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda vectors: vectors[0]),
        ({"pooling_mode": "lasttoken"}, lambda vectors: vectors[-1]),
        ({"pooling_mode_weightedmean_tokens": True}, lambda vectors: np.arange(1, len(vectors) + 1) @ vectors),
        (
            {"pooling_mode_max_tokens": True, "pooling_mode_mean_sqrt_len_tokens": True},
            lambda vectors: np.append(vectors.max(axis=0), vectors.sum(axis=0) / len(vectors) ** 0.5),
        ),
    ],
)
def test_pooling_follows_model_config(pooling_config, pool_vectors, create_variant, compute_token_vectors):
    match = retrieve_match(model=create_variant({"1_Pooling/config.json": pooling_config}))
    query_vector, case_vector = (pool_vectors(compute_token_vectors(text)) for text in (QUERY_TEXT, CASE_TEXT))
    assert match.similarity == approximate_cosine(query_vector, case_vector)


def test_pooling_option_overrides_model_and_cached_vectors(create_variant, compute_token_vectors):
    model = create_variant({})
    retrieve_match(model=model)
    expected = approximate_cosine(compute_token_vectors(QUERY_TEXT)[0], compute_token_vectors(CASE_TEXT)[0])
    assert retrieve_match(model=model, pooling="cls").similarity == expected


def test_settings_of_real_e5_model():
    model = "intfloat/e5-small-v2"
    settings = read_model_settings(model_files.fetch_snapshot(model, None, list(SETTINGS_FILES)), model)
    assert settings.query_prefix == "query: "
    assert settings.case_prefix == "passage: "
    assert settings.pooling_modes == ("mean",)
    assert settings.default_max_tokens == 512
    assert settings.unsupported_modules == ()


@pytest.mark.parametrize(
    ("model", "limit"), [("FacebookAI/roberta-base", 512), ("sentence-transformers/all-mpnet-base-v2", 512)]
)
def test_position_limit_excludes_reserved_positions(model, limit):
    directory = model_files.fetch_snapshot(model, None, list(SETTINGS_FILES))
    assert read_model_settings(directory, model).position_limit == limit


@pytest.mark.parametrize(
    ("name", "prompts", "options", "query_prefix", "case_prefix"),
    [
        ("e5-small-v2", {}, {}, "query: ", "passage: "),
        ("e5-small-v2", {}, {"case_prefix": "query: "}, "query: ", "query: "),
        ("multilingual-e5-large-instruct", {}, {}, "", ""),
        ("variant", {"query": "search: ", "document": "text: "}, {}, "search: ", "text: "),
        ("variant", {"query": "search: "}, {"query_prefix": ""}, "", ""),
    ],
)
def test_prefixes_are_applied(name, prompts, options, query_prefix, case_prefix, create_variant, compute_token_vectors):
    model = create_variant({"config_sentence_transformers.json": {"prompts": prompts}}, name)
    retrieve_match(model=model, case_prefix="other: ")  # its cached vector must not be reused
    match = retrieve_match(model=model, **options)
    query_vector = compute_token_vectors(query_prefix + QUERY_TEXT).mean(axis=0)
    case_vector = compute_token_vectors(case_prefix + CASE_TEXT).mean(axis=0)
    assert match.similarity == approximate_cosine(query_vector, case_vector)
    assert match.local["symptom"] == pytest.approx(match.similarity)
    assert retrieve_match(CASE_TEXT, model=model, **options).similarity == 1


def test_prefix_can_be_excluded_from_pooling(create_variant, compute_token_vectors):
    model = create_variant({"1_Pooling/config.json": {"pooling_mode": "mean", "include_prompt": False}})
    query_vector = compute_token_vectors(f"query: {QUERY_TEXT}")[3:].mean(axis=0)  # after [CLS], "query" and ":"
    expected = approximate_cosine(query_vector, compute_token_vectors(CASE_TEXT).mean(axis=0))
    assert retrieve_match(model=model, query_prefix="query: ").similarity == expected


def test_tokens_are_capped_at_position_limit():
    long_text = "leaking roof " * 600
    expected = retrieve_match(long_text, tokens=512, cache=False).similarity
    assert retrieve_match(long_text, tokens=1024, cache=False).similarity == expected


def test_default_length_follows_model_config(create_variant):
    model = create_variant({"sentence_bert_config.json": {"max_seq_length": 128}})
    assert Encoder(model, None, None, None).max_tokens == 128


@pytest.mark.parametrize(
    ("json_files", "message"),
    [
        ({"modules.json": [{"type": "sentence_transformers.models.Dense", "path": "2_Dense"}]}, "modules Dense"),
        ({"1_Pooling/config.json": {"pooling_mode": "median"}}, "pooling_mode is 'median'"),
    ],
)
def test_unsupported_model_is_rejected(json_files, message, create_variant):
    with pytest.raises(cbrkit.Error, match=message):
        retrieve_match(model=create_variant(json_files))


def test_external_weight_files_are_fetched(default_directory, tmp_path, monkeypatch):
    import onnxruntime

    (blob_directory := tmp_path / "blobs").mkdir()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(blob_directory / "graph")
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights.bin")
    onnxruntime.InferenceSession(default_directory / GRAPH_FILE, options)
    blobs = {
        GRAPH_FILE: blob_directory / "graph",
        "onnx/weights.bin": (blob_directory / "weights.bin").rename(blob_directory / "weights"),
        "tokenizer.json": default_directory / "tokenizer.json",
    }
    (snapshot_directory := tmp_path / "snapshots" / "commit").joinpath("onnx").mkdir(parents=True)

    def link_snapshot(repository, revision, patterns):
        """Reproduce the layout of the hub's cache, in which a snapshot consists of links to blobs."""
        for pattern in patterns:
            for name in fnmatch.filter(blobs, pattern):
                (snapshot_directory / name).symlink_to(blobs[name])
        return snapshot_directory

    expected = retrieve_match(cache=False).similarity
    monkeypatch.setattr(model_files, "fetch_snapshot", link_snapshot)
    assert retrieve_match(model="test/external-weights", cache=False).similarity == pytest.approx(expected, abs=1e-5)
    assert (snapshot_directory / "onnx/weights.bin").exists()


def test_default_model_is_pinned(default_directory):
    assert default_directory.name == DEFAULT_MODEL_REVISION


def test_cached_model_needs_no_network(default_directory, monkeypatch):
    monkeypatch.setattr("huggingface_hub.HfApi.repo_info", None)
    monkeypatch.setattr("huggingface_hub.HfApi.list_repo_tree", None)
    assert model_files.fetch_model(DEFAULT_MODEL, None) == default_directory


def test_unknown_revision_is_rejected():
    with pytest.raises(cbrkit.Error, match="at revision '0000"):
        retrieve_match(revision="0" * 40, cache=False)


def test_revision_of_directory_is_rejected(tmp_path):
    with pytest.raises(cbrkit.ConfigError, match="model is the directory"):
        retrieve_match(model=str(tmp_path), revision="main")
