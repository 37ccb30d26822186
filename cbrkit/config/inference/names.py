"""Classifies columns by their names. Each pattern is matched against `normalize_column_name`."""

import re

_ENTITY_NOUNS = (
    "patient|subject|subj|person|participant|respondent|individual|customer|client|user|member|student|pupil|employee"
    "|household|family|account|animal|donor|player|speaker|device|machine"
)
_KEY_WORDS = "id|no|nr|num|number|key|code|ref"
_CODE_NOUNS = (
    "region|state|county|district|province|country|city|race|ethnicity|religion|occupation|industry|sector"
    "|colou?r|site|cent(er|re)|department|dept|branch|store|brand|channel|species|genre|diagnosis|occ\\d+"
)
_CODE_SYSTEMS = "zip|zipcode|post ?code|postal code|plz|phone|telephone|fips|naics|sic|icd ?\\d*|isco|nace|mcc"

EXACT_ID = re.compile("id")
ID = re.compile(
    rf"(.* )?(id|uuid|guid)|id .*|vin|isbn|sku|(row|case|pat|cust|hh|p|u|{_ENTITY_NOUNS})id|id(no|num|code)"
    "|rownames|identifier"
)
POSSIBLE_ID = re.compile(r"(.* )?(no|nr|num|number|key|code|ref|reference|serial)|index|idx|row|case|file|ticket|")
SERIAL_NUMBER = re.compile(r".* (no|nr|number|key|ref|reference|serial)")
ENTITY = re.compile(rf"({_ENTITY_NOUNS})( ?({_KEY_WORDS}|name))?|id ({_ENTITY_NOUNS})|(pat|cust) ?id|mrn|ssn")
"""A person or an object of which a table may have several rows."""
NAME = re.compile(r"(.* )?(name|title|email|url|link)")
COMMENT = re.compile(r"(note|comment|remark)s?")

CODE_SYSTEM = re.compile(rf"(.* )?({_CODE_SYSTEMS})( .*)?")
CODE = re.compile(rf"(.* )?(code|type|reason)|((home|birth|sales) )?({_CODE_NOUNS})( ({_KEY_WORDS}))?|\w+code")
CLASS = re.compile(r"(.* )?(class|label|category|status|cluster|group|segment|error|fault|id)")
"""A solution whose integers are labels. In a problem, such integers often have an order."""
QUANTITY = re.compile(r"(.* )?(of|per|by|in|n|count|total|mean|avg|pct|percent|rate|age|size|dose|days|years)( .*)?")

TIME = re.compile(
    r"(.* )?(year|yr|quarter|month|week|days?|date|time|timestamp|period|visit|wave|occasion|trial|session|age|t)\d*"
)
DATE = re.compile(r"(.* )?(date|datetime|timestamp|dob|dt|datum)( .*)?|\w+date")
EVENT = re.compile(r"\w+ed( (at|on))?|.* (at|on)|day|born|sold|start|end|due|deadline|expiry")
"""A column that may have dates, or quantities such as the number of units sold."""
SURVIVAL_STATUS = re.compile(r"(.* )?(status|event|dead|died|death|cens|censored|delta)")
SURVIVAL_TIME = re.compile(r"(fu|surv|survival|follow up|os)? ?time|t?stop|death")

PLACE = re.compile(r"(.* )?(location|position|coordinates|coords|geo|gps|place|lat ?(lon|lng|long))")
LATITUDE = re.compile(r"\b(latitude|lat)\b")
LONGITUDE = re.compile(r"\b(longitude|long|lon|lng)\b")


def normalize_column_name(name: str) -> str:
    """Return a column's name as lower-case words.

    >>> normalize_column_name("customerID"), normalize_column_name("Case_No.")
    ('customer id', 'case no')
    """
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def is_named(name: str, *patterns: re.Pattern[str]) -> bool:
    """Return whether the column name `name` matches one of `patterns`."""
    words = normalize_column_name(name)
    return any(pattern.fullmatch(words) for pattern in patterns)
