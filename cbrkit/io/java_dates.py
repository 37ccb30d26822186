"""Parses dates by Java's `SimpleDateFormat` patterns, which Weka and myCBR store."""

import datetime
import re
from functools import lru_cache

from cbrkit.core import quote

_TOKEN = re.compile(r"'[^']*'|([A-Za-z])\1*|[^A-Za-z']")
_NUMERIC_DIRECTIVES = {
    "y": "%Y",
    "M": "%m",
    "d": "%d",
    "D": "%j",
    "H": "%H",
    "h": "%I",
    "m": "%M",
    "s": "%S",
    "S": "%f",
}
_MAX_DIGITS = {"%Y": 4, "%j": 3, "%f": 9}
_ZONE_PATTERN = r"(?:GMT|UTC)?[-+]\d\d?(?::?\d\d)?|[A-Za-z]{1,5}"
# Abbreviations that name several zones, such as IST, are omitted. CST is North American, as in Java.
_ZONE_OFFSET_HOURS = {
    "Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3,
    "MSK": 3, "HKT": 8, "SGT": 8, "AWST": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13,
    "EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8, "AKDT": -8, "AKST": -9,
    "HST": -10,
}  # fmt: skip


def strptime_format(java: str) -> str:
    """Translate a Java date format to a `strptime` format.

    Args:
        java: A `SimpleDateFormat` pattern.

    Returns:
        The nearest Python format. `parse_java_date` also handles zone names and unpadded milliseconds.

    Raises:
        ValueError: The pattern has a field that `strptime` does not support.

    Example:
        >>> strptime_format("dd.MM.yyyy")
        '%d.%m.%Y'
    """
    return _TOKEN.sub(lambda match: _find_directive(match[0], java) or _get_literal(match[0]).replace("%", "%%"), java)


def parse_java_date(text: str, pattern: str) -> datetime.datetime:
    """Parse a date as Java's `SimpleDateFormat` does.

    Args:
        text: The date.
        pattern: A `SimpleDateFormat` pattern.

    Returns:
        The timestamp, which is aware if `pattern` has a time zone.

    Raises:
        ValueError: `text` does not match `pattern`, or `pattern` has an unsupported or repeated field.

    Example:
        >>> parse_java_date("2024-01-31 08:00:00.5 PST", "yyyy-MM-dd HH:mm:ss.S z").isoformat()
        '2024-01-31T08:00:00.005000-08:00'
    """
    regex, directives = _compile_pattern(pattern)
    match = regex.fullmatch(text.strip())
    if match is None:
        raise ValueError(f"{quote(text)} does not fit the format {pattern}")
    fields = map(_normalize_field, match.groups(), directives, strict=True)
    return datetime.datetime.strptime("|".join(fields), "|".join(directives))


def _get_literal(token: str) -> str:
    return token[1:-1] or "'" if token.startswith("'") else token


def _find_directive(token: str, pattern: str) -> str | None:
    """Return the `strptime` directive of a field, or None for a literal."""
    letter = token[0]
    if not (letter.isascii() and letter.isalpha()):
        return None
    if token == "yy":
        return "%y"
    if letter == "M" and len(token) > 2:
        return "%b" if len(token) == 3 else "%B"
    other_directives = {"E": "%a" if len(token) < 4 else "%A", "a": "%p", **dict.fromkeys("zZX", "%z")}
    if directive := _NUMERIC_DIRECTIVES.get(letter) or other_directives.get(letter):
        return directive
    raise ValueError(f"the date format {quote(pattern)} has {quote(token)}, which is not supported")


@lru_cache(maxsize=64)
def _compile_pattern(pattern: str) -> tuple[re.Pattern[str], list[str]]:
    """Return a regular expression with a group for each field, and the fields' directives."""
    parts = []
    directives = []
    for match in _TOKEN.finditer(pattern):
        directive = _find_directive(match[0], pattern)
        if directive is None:
            parts.append(" +" if match[0] == " " else re.escape(_get_literal(match[0])))
            continue
        if directive in directives:
            raise ValueError(f"the date format {quote(pattern)} has a field twice")
        directives.append(directive)
        if directive == "%z":
            parts.append(f"({_ZONE_PATTERN})")
        else:
            parts.append(r"([^\W\d]+)" if directive[1] in "aAbBp" else rf"(\d{{1,{_MAX_DIGITS.get(directive, 2)}}})")
    return re.compile("".join(parts), re.IGNORECASE), directives


def _normalize_field(text: str, directive: str) -> str:
    if directive == "%f":
        return text.zfill(3)[:6]  # Java's field counts milliseconds, so `.5` is 0.005 seconds
    if directive != "%z":
        return text
    if offset := re.search(r"([-+])(\d\d?):?(\d\d)?$", text):
        return f"{offset[1]}{offset[2]:0>2}{offset[3] or '00'}"
    if text.upper() not in _ZONE_OFFSET_HOURS:
        raise ValueError(f"the time zone {quote(text)} is unknown or ambiguous; write its offset, such as GMT+05:30")
    return f"{_ZONE_OFFSET_HOURS[text.upper()]:+03}00"
