"""The `embedding` measure."""

import os
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator

from cbrkit import AttributeType, Measure
from cbrkit.cases import Attribute, CaseBase, Category, String
from cbrkit.core import Floats, Lock, Objects
from cbrkit.similarity import Comparer, Pairwise
from cbrkit_embeddings.disk_cache import delete_cached_texts, embed_with_cache
from cbrkit_embeddings.encoder import Encoder, get_encoder
from cbrkit_embeddings.model_files import DEFAULT_MODEL
from cbrkit_embeddings.settings import Pooling

MAX_CACHED_QUERIES = 16384


class Embedding(Measure):
    """s = max(cos, 0) of the texts' vectors under a sentence model."""

    name: ClassVar[str] = "embedding"

    model: str | Path = Field(
        DEFAULT_MODEL, description="A Hugging Face repository or a directory, with an ONNX sentence model."
    )
    revision: str | None = Field(
        None,
        min_length=1,
        description="A commit hash, tag or branch of the repository. By default `main`; the default model is pinned.",
    )
    tokens: int | None = Field(
        None,
        ge=8,
        le=8192,
        description="The number of tokens to which a long text is truncated, at most the model's positions. "
        "By default the model's `max_seq_length`, or else 256.",
    )
    pooling: Pooling | None = Field(
        None, description="How token vectors are combined. By default the model's pooling, or else `mean`."
    )
    query_prefix: str | None = Field(None, description="Prepended to a query's text. By default the model's.")
    case_prefix: str | None = Field(None, description="Prepended to a case's text. By default the model's.")
    cache: bool = Field(True, description="Whether the cases' vectors are stored in the user's cache directory.")

    @field_validator("model")
    @classmethod
    def _resolve_directory(cls, model: str | Path, info: ValidationInfo) -> str | Path:
        """Return a directory as a Path, which a saved config stores relative to its own location."""
        directory = Path((info.context or {}).get("folder", "")) / model
        return directory.absolute() if directory.is_dir() else model

    @model_validator(mode="after")
    def _validate_revision(self) -> Self:
        if self.revision is not None and isinstance(self.model, Path):
            raise ValueError(f"revision is {self.revision!r}, but model is the directory {self.model}, which has none")
        return self

    def check(self, type: AttributeType) -> None:
        if not isinstance(type, String | Category):
            raise ValueError(f"{self.label} needs the type text, string or category")

    def purge_texts(self, texts: Sequence[str]) -> None:
        cached_forms = [*{*texts, *map(_normalize_text, texts)}]  # an older cache has the original text
        delete_cached_texts(cached_forms, _get_cache_path())  # also with `cache: false`, which may be recent

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        encoder = get_encoder(str(self.model), self.revision, self.tokens, self.pooling)
        scorer = _CosineScorer(
            encoder,
            query_prefix=encoder.settings.query_prefix if self.query_prefix is None else self.query_prefix,
            case_prefix=encoder.settings.case_prefix if self.case_prefix is None else self.case_prefix,
            cache_path=_get_cache_path() if self.cache else None,
        )
        return Pairwise(scorer.score_pair, table=scorer.compute_table)


def _get_cache_path() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cbrkit" / "embeddings.sqlite"


class _CosineScorer:
    """Holds the vectors of an attribute's stored texts, and those of recent queries."""

    def __init__(self, encoder: Encoder, *, query_prefix: str, case_prefix: str, cache_path: Path | None) -> None:
        self._query_prefix = query_prefix
        self._case_prefix = case_prefix
        self._fingerprint = repr([encoder.fingerprint, case_prefix])
        self._cache_path = cache_path
        self._lock = Lock()
        self._embed = lru_cache(MAX_CACHED_QUERIES)(encoder.embed_text)
        self._rows_by_text: dict[str, list[int]] = {}
        self._vectors: Floats = np.empty((0, 0))
        self._row_count = 0

    def score_pair(self, query: str, case: str) -> float:
        query, case = _normalize_text(query), _normalize_text(case)
        if query == case:  # with two different prefixes, their vectors differ
            return 1.0
        cosine = self._get_vector(query, self._query_prefix) @ self._get_vector(case, self._case_prefix)
        return float(_clip_cosines(cosine))

    def compute_table(self, queries: Objects, stored_texts: Sequence[str]) -> Floats:
        with self._lock:
            if new_texts := stored_texts[self._row_count :]:
                self._append_texts(list(map(_normalize_text, new_texts)))
        query_texts = list(map(_normalize_text, queries))
        text_count = len(stored_texts)
        query_vectors = np.array([self._get_vector(query, self._query_prefix) for query in query_texts])
        table = _clip_cosines(query_vectors @ self._vectors[:text_count].T)
        for query_index, query in enumerate(query_texts):
            table[query_index, [row for row in self._rows_by_text.get(query, ()) if row < text_count]] = 1.0
        return table

    def _get_vector(self, text: str, prefix: str) -> Floats:
        rows = self._rows_by_text.get(text) if prefix == self._case_prefix else None
        return self._vectors[rows[0]] if rows else self._embed(text, prefix).astype(float)

    def _embed_case(self, text: str) -> Floats:
        return self._embed(text, self._case_prefix)

    def _append_texts(self, texts: Sequence[str]) -> None:
        if self._cache_path is None:
            new_vectors = np.array([self._embed_case(text) for text in texts])
        else:
            new_vectors = embed_with_cache(texts, self._embed_case, self._cache_path, self._fingerprint)
        row_count = self._row_count + len(texts)
        if row_count > len(self._vectors):
            self._vectors = np.resize(self._vectors, (row_count + row_count // 8, new_vectors.shape[1]))
        self._vectors[self._row_count : row_count] = new_vectors
        for row, text in enumerate(texts, self._row_count):
            self._rows_by_text.setdefault(text, []).append(row)
        self._row_count = row_count


def _normalize_text(text: str) -> str:
    """Replace full-width letters and ligatures, which many tokenizers do not know. Letter case is left to the model."""
    return unicodedata.normalize("NFKC", text)


def _clip_cosines(cosines: Floats) -> Floats:
    """Clip to [0, 1]. A float32 unit vector has a rounding error, but equal vectors must score exactly 1."""
    return np.where(cosines > 1 - 1e-6, 1.0, np.maximum(cosines, 0))
