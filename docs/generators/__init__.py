"""Generates docs/reference/ from the source."""

from pathlib import Path

from docs.generators.api_page import iter_api_blocks
from docs.generators.cli_page import iter_cli_blocks
from docs.generators.yaml_page import iter_yaml_blocks

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "reference"


def render_pages() -> dict[Path, str]:
    """Return the text of each page by its path."""
    pages = {"yaml.md": iter_yaml_blocks(), "cli.md": iter_cli_blocks(), "api.md": iter_api_blocks()}
    return {REFERENCE_DIRECTORY / name: "\n\n".join(filter(None, blocks)) + "\n" for name, blocks in pages.items()}
