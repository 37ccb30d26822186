"""Normalization of names and labels for comparison."""

import re
import unicodedata

# Pasted text often contains non-breaking spaces and zero-width characters.
_INVISIBLE_CHARACTERS = str.maketrans("\u00a0\u2007\u202f", "   ", "\u200b\ufeff")
# The capitals of Turkish i and ı are İ and I, so the four letters are equal if the language is unknown.
_TURKISH_I_PATTERN = re.compile("i\u0307|ı")
_COMBINING_ACCENTS = dict.fromkeys(range(0x300, 0x370))  # not the marks that are vowels, as in Devanagari
_ACCENT_TABLE = _COMBINING_ACCENTS | str.maketrans("øłđħŧØŁĐĦŦ", "oldhtOLDHT")  # a stroke has no decomposition


def fold(text: str) -> str:
    """Normalize a name for comparison. Stores contain folded column names, so the result must never change.

    Args:
        text: The name of an attribute or a column.

    Returns:
        The text case-folded, stripped, without zero-width characters, and in Unicode form NFC.

    Example:
        >>> fold(" Cafe\\u0301") == fold("CAFÉ")
        True
    """
    if text.isascii():
        return text.strip().lower()
    decomposed = unicodedata.normalize("NFD", text).translate(_INVISIBLE_CHARACTERS)
    return unicodedata.normalize("NFC", decomposed.strip().casefold())


def fold_text(text: str, ignore_accents: bool = False) -> str:
    """Normalize a label or a text for comparison.

    Args:
        text: The label or text.
        ignore_accents: Whether to remove the accents of Latin, Greek and Cyrillic letters.

    Returns:
        The result of `fold`, with compatibility characters (full-width forms, ligatures) replaced as in form NFKC.

    Example:
        >>> fold_text("İzmir"), fold_text("Ａ１２"), fold_text("Łódź", ignore_accents=True)
        ('izmir', 'a12', 'lodz')
    """
    if text.isascii():
        return text.strip().lower()
    # Case folding can produce compatibility characters, and their decompositions can contain capitals.
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", fold(text)).casefold())
    decomposed = _TURKISH_I_PATTERN.sub("i", decomposed)
    if ignore_accents:
        decomposed = decomposed.translate(_ACCENT_TABLE) or decomposed
    return unicodedata.normalize("NFC", decomposed.strip())


def normalize_cased_text(text: str, ignore_accents: bool = False) -> str:
    """Normalize like `fold_text`, but preserve letter case."""
    if text.isascii():
        return text
    decomposed = unicodedata.normalize("NFKD", text)
    if ignore_accents:
        decomposed = decomposed.translate(_ACCENT_TABLE) or decomposed
    return unicodedata.normalize("NFC", decomposed)
