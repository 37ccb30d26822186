"""Finds the values of purged cases in free text and in notes."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from cbrkit.core import fold

MIN_TEXT_LENGTH = 3  # a shorter text occurs in reasons by chance
MIN_SIGNIFICANT_DIGITS = 6  # a shorter number is equal to unrelated ones by chance

type Scalar = str | float

_WORD_PATTERN = re.compile(r"\w+")


def iter_scalars(value: object) -> Iterator[Scalar]:
    """Yield the folded texts and the numbers in a JSON value. The keys of an object are not values."""
    if isinstance(value, str):
        if text := fold(value):
            yield text
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield float(value)
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_scalars(item)


class Redactor:
    """Detects and removes some values, as whole values or as whole words of a text.

    Args:
        scalars: The values that only purged cases have, from `iter_scalars`.
    """

    def __init__(self, scalars: Iterable[Scalar]) -> None:
        self.scalars = set(scalars)
        self._identifying_scalars = set(filter(_is_identifying, self.scalars))
        self._phrases_by_first_word: dict[str, list[list[str]]] = {}
        for scalar in self._identifying_scalars:
            text = scalar if isinstance(scalar, str) else repr(scalar).removesuffix(".0")
            if words := _WORD_PATTERN.findall(text):
                self._phrases_by_first_word.setdefault(words[0], []).append(words)

    def has_value(self, value: object, min_phrase_length: int = 0) -> bool:
        """Return whether a JSON value is an identifying value, or contains one of at least this length."""
        return any(
            scalar in self._identifying_scalars
            or (isinstance(scalar, str) and self._has_phrase(scalar, min_phrase_length))
            for scalar in iter_scalars(value)
        )

    def remove_values(self, value: object) -> Any:
        """Return a JSON value without the members and items that have an identifying value, or None if it is one."""
        if isinstance(value, dict):
            return {key: self.remove_values(item) for key, item in value.items() if not self.has_value(key)}
        if isinstance(value, list | tuple):
            return [self.remove_values(item) for item in value if isinstance(item, dict) or not self.has_value(item)]
        return None if self.has_value(value) else value

    def _has_phrase(self, text: str, min_length: int) -> bool:
        words = _WORD_PATTERN.findall(text)
        for index, word in enumerate(words):
            for phrase in self._phrases_by_first_word.get(word, ()):
                candidate_phrase = words[index : index + len(phrase)]
                if candidate_phrase == phrase and len(" ".join(phrase)) >= min_length:
                    return True
        return False


def _is_identifying(scalar: Scalar) -> bool:
    if isinstance(scalar, str):
        return len(scalar) >= MIN_TEXT_LENGTH
    mantissa, _, _ = repr(abs(scalar)).partition("e")
    return len(mantissa.replace(".", "").strip("0")) >= MIN_SIGNIFICANT_DIGITS
