import pytest

from docs.generators import render_pages


@pytest.mark.slow
def test_reference_is_up_to_date():
    stale_pages = [path.name for path, text in render_pages().items() if path.read_text(encoding="utf-8") != text]
    assert not stale_pages, "run `make docs`"
