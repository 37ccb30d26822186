"""Recognizes the two extra header rows of Orange's tables: the column types, and flags such as `class`."""

import re
from collections.abc import Sequence

_TYPE_NAMES = frozenset(("continuous", "discrete", "string", "text", "time", "basket"))
_TYPE_ABBREVIATIONS = frozenset("cdst")
_FLAGS = re.compile(r"(?:(?:class|meta|ignore|weight|[cmiw]|[^\s=]+=(?:\\ |\S)*)(?:\s+|$))*")
MISSING_MARKERS = ("?", "~")


def is_orange_header(types: Sequence[object], flags: Sequence[object]) -> bool:
    """Return whether two rows are Orange's types and flags. A type may also be a list of values, or blank."""
    type_texts, flag_texts = ([str(cell).strip() for cell in cells] for cells in (types, flags))
    keywords = [text for text in type_texts if text and " " not in text]
    if not set(keywords) <= _TYPE_NAMES | _TYPE_ABBREVIATIONS or not all(map(_FLAGS.fullmatch, flag_texts)):
        return False
    if "class" in flag_texts or not _TYPE_NAMES.isdisjoint(keywords):
        return any(type_texts)
    # Single letters could be the labels of two cases, unless most flags are blank.
    return len(keywords) > 1 and 2 * sum(map(bool, flag_texts)) <= len(type_texts)
