"""Renders an inferred config as a short YAML file with explanatory comments."""

from collections.abc import Mapping
from typing import Any

from cbrkit.config.inference.draft import Inference
from cbrkit.io.writing import dump_yaml, format_yaml_comment

SCHEMA_FILE = "cbrkit.schema.json"
SECTION_COMMENTS = {
    "problem": "What cases are compared by. The types are guesses: check them.\n"
    "To make one count more: {type: number, weight: 2}. Labels with an order: {type: ordinal, values: [low, high]}",
    "solution": "What is to be found: labels are voted on, and numbers are averaged.",
    "info": "Kept, shown and filterable, but never compared.",
    "evaluation": "How `evaluate`, `tune` and calibration hold cases out.",
}
DEFAULTS_COMMENT = "The defaults; `cbrkit tune` learns better ones from the cases.\nretrieve: {k: 5}\n"
DEFAULT_REUSE_COMMENT = "reuse: {use: vote, weights: distance}"
MAX_LINE_LENGTH = 110


def render_config_template(config: dict[str, Any], inference: Inference) -> str:
    """Return `config` as YAML, with the notes of `inference` as comments."""
    blocks = [dump_yaml({key: value for key, value in config.items() if key not in SECTION_COMMENTS})]
    for role, comment in SECTION_COMMENTS.items():
        if role in config:
            entries = (_render_entry(role, name, config[role], inference.notes.get(name, "")) for name in config[role])
            blocks.append(f"{format_yaml_comment(comment)}{role}:\n{''.join(entries)}")
    if inference.excluded_columns:
        comments = (f"Left out: {name!r}, as {reason}." for name, reason in inference.excluded_columns.items())
        blocks.append("".join(map(format_yaml_comment, comments)))
    blocks.append(format_yaml_comment(DEFAULTS_COMMENT + (DEFAULT_REUSE_COMMENT if "solution" in config else "")))
    if suggestion := inference.cost_suggestion:
        reuse = dump_yaml({"reuse": {"use": "vote", "costs": suggestion.costs}}).rstrip()
        advice = "If missing it costs more than another error, which costs 1, set true class -> answer -> cost:"
        blocks.append(format_yaml_comment(f"{suggestion.reason}.\n{advice}\n{reuse}"))
    return "\n".join(blocks)


def _render_entry(role: str, name: str, section: list[str] | Mapping[str, object], note: str) -> str:
    if isinstance(section, list):
        text = "  " + dump_yaml([name])
    else:
        text = dump_yaml({role: {name: section[name]}}).partition("\n")[2]
    if not note:
        return text
    if text.count("\n") == 1 and len(text) + len(note) < MAX_LINE_LENGTH:
        return f"{text.rstrip()}  {format_yaml_comment(note)}"
    return f"  {format_yaml_comment(note)}{text}"
