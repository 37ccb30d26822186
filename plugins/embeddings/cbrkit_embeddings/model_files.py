"""Locates the files of a model, and downloads them from the Hugging Face hub if necessary."""

import glob
import mmap
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
DEFAULT_MODEL_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"

GRAPH_FILE = "onnx/model.onnx"
TOKENIZER_FILE = "tokenizer.json"
SETTINGS_FILES = (
    "config.json",
    "config_sentence_transformers.json",
    "modules.json",
    "sentence_bert_config.json",
    "tokenizer_config.json",
    "*_Pooling/config.json",
)

# The protobuf encoding of a tensor's `external_data` entry with the key "location", up to its value's length.
_LOCATION_ENTRY_PATTERN = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")


def fetch_model(model: str, revision: str | None) -> Path:
    """Return a directory with the graph, weights, tokenizer and settings of `model`, a repository or a directory."""
    if Path(model).is_dir():
        return Path(model)
    if revision is None and model == DEFAULT_MODEL:
        revision = DEFAULT_MODEL_REVISION
    directory = fetch_snapshot(model, revision, [GRAPH_FILE, TOKENIZER_FILE, *SETTINGS_FILES])
    if weight_files := list_external_weight_files(directory):
        commit_hash = directory.name  # a branch may have moved in the meantime
        fetch_snapshot(model, commit_hash, [glob.escape(name) for name in weight_files])
    return directory


def fetch_snapshot(repository: str, revision: str | None, patterns: list[str]) -> Path:
    """Return the snapshot directory with the files that match `patterns`. Cached files need no network access."""
    from huggingface_hub import get_cached_repo_tree, snapshot_download
    from huggingface_hub.errors import CachedRepoTreeNotFoundError, IncompleteSnapshotError, LocalEntryNotFoundError

    with suppress(CachedRepoTreeNotFoundError, IncompleteSnapshotError, LocalEntryNotFoundError):
        # Without the cached file listing, the client would accept a snapshot that lacks some of the files.
        get_cached_repo_tree(repository, revision=revision)
        return Path(snapshot_download(repository, revision=revision, allow_patterns=patterns, local_files_only=True))
    # Most of the files are small, so one reused connection suffices.
    return Path(snapshot_download(repository, revision=revision, allow_patterns=patterns, max_workers=1))


def list_external_weight_files(directory: Path) -> list[str]:
    """Return the weight files that the graph refers to, relative to `directory`."""
    graph_path = directory / GRAPH_FILE
    if not graph_path.is_file():
        raise FileNotFoundError(f"it has no {GRAPH_FILE}")
    with graph_path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as graph:
        locations = {
            graph[match.end() : match.end() + match[1][0]] for match in _LOCATION_ENTRY_PATTERN.finditer(graph)
        }
    return sorted(str(PurePosixPath(GRAPH_FILE).parent / location.decode()) for location in locations)
