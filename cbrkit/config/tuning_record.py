"""The `tuned:` key, which distinguishes the settings that tuning learned from those that a user wrote."""

import hashlib
import json

from pydantic import Field

from cbrkit.core import Options


class TuningRecord(Options):
    """Checksums of the settings that `tune` wrote. A setting that no longer matches its checksum has been edited."""

    seed: int = Field(0, ge=0, description="The seed of the tuning run.")
    best: int | None = Field(None, ge=1, description="The number of attributes that it was asked to select.")
    learned: dict[str, str] = Field({}, description="A checksum for each `attribute.key` that it learned.")
    checksum: str = Field(description="The checksum of `retrieve` and `reuse` together.")


def compute_checksum(value: object) -> str:
    """Return a checksum of a config value that survives a round trip through YAML, which reads scalars as text."""
    return hashlib.sha256(json.dumps(_normalize_value(value), sort_keys=True).encode()).hexdigest()[:6]


def _normalize_value(value: object) -> object:
    if isinstance(value, dict):
        return {_normalize_value(key): _normalize_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_normalize_value, value))
    try:
        return repr(float(value))  # type: ignore[arg-type]
    except TypeError, ValueError:
        return {"true": "1.0", "false": "0.0"}.get(str(value), str(value))
