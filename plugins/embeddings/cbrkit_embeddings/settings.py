"""Reads how a model must be run from its transformers and sentence-transformers config files."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from cbrkit.core import Floats

Pooling = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]

type JsonDocument = Any

DEFAULT_MAX_TOKENS = 256
POOLING_BY_FLAG: dict[str, Pooling] = {  # in the order in which sentence-transformers concatenates them
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
SUPPORTED_MODULES = ("Transformer", "Pooling", "Normalize")
OFFSET_POSITION_MODEL_TYPES = ("roberta", "xlm-roberta", "camembert", "mpnet")  # positions start after `pad_token_id`

# The E5 models state their prefixes only in their model cards. Their instruct variants need a task description.
_E5_NAME_PATTERN = re.compile(r"(?<![a-z0-9])e5-(small|base|large)(?!.*instruct)", re.IGNORECASE)


@dataclass(frozen=True)
class ModelSettings:
    pooling_modes: tuple[Pooling, ...]
    is_prefix_pooled: bool
    is_lowercased: bool
    query_prefix: str
    case_prefix: str
    default_max_tokens: int
    position_limit: int | None
    """The most tokens that the model accepts, if it says."""
    unsupported_modules: tuple[str, ...]
    """The modules that must be part of the ONNX graph, such as a Dense layer after the pooling."""


def read_model_settings(directory: Path, model_name: str) -> ModelSettings:
    """Read the settings in `directory`. Every file is optional."""
    model_config = _read_json(directory / "config.json")
    sentence_config = _read_json(directory / "sentence_bert_config.json")
    module_paths = {
        module["type"].rpartition(".")[2]: module["path"] for module in _read_json(directory / "modules.json")
    }
    pooling_config = _read_json(directory / module_paths.get("Pooling", "1_Pooling") / "config.json")
    query_prefix, case_prefix = _read_prefixes(directory, [model_name, model_config.get("_name_or_path", "")])
    return ModelSettings(
        pooling_modes=_parse_pooling_modes(pooling_config),
        is_prefix_pooled=pooling_config.get("include_prompt", True),
        is_lowercased=sentence_config.get("do_lower_case", False),
        query_prefix=query_prefix,
        case_prefix=case_prefix,
        default_max_tokens=sentence_config.get("max_seq_length") or DEFAULT_MAX_TOKENS,
        position_limit=_get_position_limit(model_config, _read_json(directory / "tokenizer_config.json")),
        unsupported_modules=tuple(name for name in module_paths if name not in SUPPORTED_MODULES),
    )


def pool_token_vectors(token_vectors: Floats, mode: Pooling) -> Floats:
    """Reduce a (tokens, dimensions) array to one vector."""
    match mode:
        case "cls":
            vector = token_vectors[0]
        case "max":
            vector = token_vectors.max(axis=0)
        case "mean":
            vector = token_vectors.mean(axis=0)
        case "mean_sqrt_len_tokens":
            vector = token_vectors.sum(axis=0) / np.sqrt(len(token_vectors))
        case "weightedmean":
            vector = np.average(token_vectors, axis=0, weights=np.arange(1, len(token_vectors) + 1))
        case "lasttoken":
            vector = token_vectors[-1]
    return np.asarray(vector)


def _read_json(path: Path) -> JsonDocument:
    if not path.is_file():
        return {}
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None


def _parse_pooling_modes(pooling_config: JsonDocument) -> tuple[Pooling, ...]:
    modes = pooling_config.get("pooling_mode") or [
        mode for flag, mode in POOLING_BY_FLAG.items() if pooling_config.get(flag)
    ]
    if isinstance(modes, str):
        modes = [modes]
    for mode in modes:
        if mode not in POOLING_BY_FLAG.values():
            raise ValueError(f"pooling_mode is {mode!r}; supported: {', '.join(POOLING_BY_FLAG.values())}")
    return tuple(modes) or ("mean",)


def _read_prefixes(directory: Path, model_names: list[str]) -> tuple[str, str]:
    """Return the prefix of a query and that of a case."""
    config = _read_json(directory / "config_sentence_transformers.json")
    prompts = config.get("prompts") or {}
    if any(prompts.values()):
        default_prompt = prompts.get(config.get("default_prompt_name"), "")
        case_prompts = [prompts[name] for name in ("document", "passage", "corpus") if prompts.get(name)]
        return prompts.get("query") or default_prompt, case_prompts[0] if case_prompts else default_prompt
    if any(_E5_NAME_PATTERN.search(Path(name).name) for name in model_names):
        return "query: ", "passage: "
    return "", ""


def _get_position_limit(model_config: JsonDocument, tokenizer_config: JsonDocument) -> int | None:
    position_count = model_config.get("max_position_embeddings")
    if position_count and model_config.get("model_type") in OFFSET_POSITION_MODEL_TYPES:
        position_count -= model_config.get("pad_token_id", 1) + 1
    limit = position_count or tokenizer_config.get("model_max_length")
    return int(limit) if limit else None
