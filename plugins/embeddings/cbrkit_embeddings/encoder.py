"""Maps texts to unit vectors with a sentence model."""

from functools import cache
from pathlib import Path

import numpy as np

from cbrkit import ConfigError
from cbrkit.core import Floats
from cbrkit_embeddings.model_files import GRAPH_FILE, TOKENIZER_FILE, fetch_model, list_external_weight_files
from cbrkit_embeddings.session import ForkSafeSession
from cbrkit_embeddings.settings import Pooling, pool_token_vectors, read_model_settings

POOLED_OUTPUT = "sentence_embedding"  # of a graph that was exported with all its sentence-transformers modules


class Encoder:
    """A loaded model. Where `revision`, `max_tokens` or `pooling` is None, the model's default applies."""

    def __init__(self, model: str, revision: str | None, max_tokens: int | None, pooling: Pooling | None) -> None:
        from tokenizers import Tokenizer, Truncation

        try:
            directory = fetch_model(model, revision)
            file_names = [TOKENIZER_FILE, GRAPH_FILE, *list_external_weight_files(directory)]
            self.settings = read_model_settings(directory, model)
            self._tokenizer = Tokenizer.from_file(str(directory / TOKENIZER_FILE)).compile()
            self._session = ForkSafeSession(directory / GRAPH_FILE)
            file_versions = [_get_file_version(directory / name) for name in file_names]
        except Exception as error:
            at_revision = f" at revision {revision!r}" if revision else ""
            raise ConfigError(f"cannot load the model {model!r}{at_revision}: {error}") from error
        self._is_pooled_by_graph = bool(self.settings.unsupported_modules) and pooling is None
        if self._is_pooled_by_graph and POOLED_OUTPUT not in self._session.output_names:
            raise ConfigError(
                f"the model {model!r} has the modules {', '.join(self.settings.unsupported_modules)}, "
                f"but {GRAPH_FILE} has no output {POOLED_OUTPUT!r}; export it with them, or set `pooling` to skip them"
            )
        self._pooling_modes = (pooling,) if pooling else self.settings.pooling_modes
        self.max_tokens = max_tokens or self.settings.default_max_tokens
        if self.settings.position_limit:
            self.max_tokens = min(self.max_tokens, self.settings.position_limit)
        self._truncation = Truncation(self.max_tokens)
        self.fingerprint = repr([self.max_tokens, pooling, self.settings, *file_versions])
        """Identifies everything besides the prefix and the text that determines a vector."""

    def embed_text(self, text: str, prefix: str = "") -> Floats:
        """Return the unit vector of `text`. Texts are not batched, because padding would perturb the vectors."""
        token_ids = np.array([self._tokenize_text(prefix + text)], np.int64)
        inputs = {
            "input_ids": token_ids,
            "attention_mask": np.ones_like(token_ids),
            "token_type_ids": np.zeros_like(token_ids),
            "position_ids": np.arange(token_ids.shape[1], dtype=np.int64)[None],
        }
        if self._is_pooled_by_graph:
            vector = self._session.compute_output(POOLED_OUTPUT, inputs)[0]
        else:
            token_vectors = self._session.compute_output(self._session.output_names[0], inputs)[0]
            prefix_length = 0
            if prefix and not self.settings.is_prefix_pooled:
                prefix_length = len(self._tokenize_text(prefix)) - 1  # without the final special token
            vector = np.concatenate(
                [
                    pool_token_vectors(token_vectors if mode == "cls" else token_vectors[prefix_length:], mode)
                    for mode in self._pooling_modes
                ]
            )
        return np.asarray(vector / np.linalg.norm(vector), np.float32)

    def _tokenize_text(self, text: str) -> list[int]:
        if self.settings.is_lowercased:
            text = text.lower()
        return list(self._tokenizer.encode(text, padding=None, truncation=self._truncation).ids)


def _get_file_version(path: Path) -> tuple[str, int]:
    return str(path.resolve()), path.stat().st_mtime_ns


@cache
def get_encoder(model: str, revision: str | None, max_tokens: int | None, pooling: Pooling | None, /) -> Encoder:
    """Return the encoder for these options, which is loaded once per process."""
    return Encoder(model, revision, max_tokens, pooling)
