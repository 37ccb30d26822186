"""Character-based measures on short strings."""

import difflib
import fnmatch
import re
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from cbrkit.cases import Attribute, AttributeType, CaseBase, Category, String
from cbrkit.cases.set_items import ItemVocabulary
from cbrkit.core import Examples, Floats, Objects, QueryError, fold_text, quote
from cbrkit.core.arrays import objects
from cbrkit.core.normalization import normalize_cased_text
from cbrkit.core.threads import get_thread_count
from cbrkit.similarity.comparers import Comparer, Pairwise
from cbrkit.similarity.kernels.cache import IncrementalArray, StoredValues
from cbrkit.similarity.kernels.set_comparer import SetScoringRule, create_intersection_comparer
from cbrkit.similarity.kernels.set_similarity import TVERSKY
from cbrkit.similarity.measure import Measure

type Normalizer = Callable[[str], str]

MIN_PAIRS_FOR_THREADS = 2**19
_NON_ASCII_PATTERN = re.compile(r"[^\x00-\x7f]+")


class StringMeasure(Measure):
    """Letter case counts only if the attribute is `case_sensitive`."""

    def check(self, type: AttributeType) -> None:
        if not isinstance(type, String | Category):
            raise ValueError(f"{self.label} needs the type string, text or category")

    @staticmethod
    def get_normalizer(attribute: Attribute) -> Normalizer:
        normalize = normalize_cased_text if getattr(attribute.type, "case_sensitive", False) else fold_text
        ignores_accents = getattr(attribute.type, "ignore_accents", False)
        return partial(normalize, ignore_accents=True) if ignores_accents else normalize


def _create_rapidfuzz_comparer(normalize: Normalizer, scorer: Callable[..., float], **options: float) -> Pairwise:
    from rapidfuzz import process

    normalized_values = IncrementalArray(lambda stored_values: objects(list(map(normalize, stored_values))))
    cdist_options: dict[str, Any] = {"scorer": scorer, "scorer_kwargs": options, "dtype": np.float64}

    def compute_table(queries: Objects, stored_values: StoredValues) -> Floats:
        workers = get_thread_count() if len(queries) * len(stored_values) >= MIN_PAIRS_FOR_THREADS else 1
        return process.cdist(
            list(map(normalize, queries)), normalized_values(stored_values).tolist(), workers=workers, **cdist_options
        )

    return Pairwise(lambda query, case: scorer(normalize(query), normalize(case), **options), table=compute_table)


class Levenshtein(StringMeasure):
    """s = 1 - edits / the longer length."""

    name: ClassVar[str] = "levenshtein"
    examples: ClassVar[Examples] = ({}, {"edits": "swap"}, {"edits": "indel", "sort_words": True})

    edits: Literal["replace", "swap", "indel"] = Field(
        "replace",
        description="What is one edit, besides inserting and deleting: `replace` a letter; that or `swap` two "
        "neighbours; or nothing else (`indel`), and then the divisor is the sum of the lengths.",
    )
    sort_words: bool = Field(False, description="Whether the order of the words is ignored.")

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        from rapidfuzz import distance

        metric = {"replace": distance.Levenshtein, "swap": distance.OSA, "indel": distance.Indel}[self.edits]
        normalize = self.get_normalizer(attribute)

        def normalize_and_sort(text: str) -> str:
            return " ".join(sorted(normalize(text).split()))

        return _create_rapidfuzz_comparer(
            normalize_and_sort if self.sort_words else normalize, metric.normalized_similarity
        )


class JaroWinkler(StringMeasure):
    """Jaro's similarity j; above 0.7 it gains prefix · (letters of the common prefix, at most 4) · (1 - j)."""

    name: ClassVar[str] = "jaro_winkler"

    prefix: float = Field(0.1, ge=0, le=0.25, description="The weight of a common prefix; 0 gives Jaro's similarity.")

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        from rapidfuzz import distance

        return _create_rapidfuzz_comparer(
            self.get_normalizer(attribute), distance.JaroWinkler.similarity, prefix_weight=self.prefix
        )


class Ngrams(StringMeasure):
    """Jaccard's similarity of the sets of n consecutive characters."""

    name: ClassVar[str] = "ngrams"

    n: int = Field(3, ge=1, le=100, description="The number of characters.")
    pad: bool = Field(True, description="Whether n - 1 spaces are put at each end, so that the ends count in full.")

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        normalize = self.get_normalizer(attribute)
        n = self.n
        padding = " " * (n - 1) if self.pad else ""

        def extract_ngrams(value: str) -> frozenset[str]:
            text = padding + normalize(value) + padding
            return frozenset([text[start : start + n] for start in range(max(len(text) - n + 1, 1))])

        return create_intersection_comparer(ItemVocabulary(None, extract_ngrams), SetScoringRule(TVERSKY, 1.0, 1.0))


class Substring(StringMeasure):
    """s = the length of the longest common substring / the longer length."""

    name: ClassVar[str] = "substring"

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        from rapidfuzz.distance import LCSseq

        normalize = self.get_normalizer(attribute)

        def score_pair(query: str, case: str) -> float:
            query = normalize(query)
            case = normalize(case)
            common_substring = difflib.SequenceMatcher(None, query, case, autojunk=False).find_longest_match()
            return common_substring.size / max(len(query), len(case))

        # The longest common subsequence is an upper bound, and much faster to compute.
        return Pairwise(score_pair, ceiling=_create_rapidfuzz_comparer(normalize, LCSseq.normalized_similarity).table)


class Pattern(StringMeasure):
    """1 if the query, as a pattern, matches the whole of the case's value, else 0."""

    name: ClassVar[str] = "pattern"

    syntax: Literal["glob", "regex"] = Field(
        "glob",
        description="`glob` has `*`, `?` and `[a-z]`. A `regex` can take very long, so only for queries you trust.",
    )

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        normalize = self.get_normalizer(attribute)
        normalized_values = IncrementalArray(lambda stored_values: objects(list(map(normalize, stored_values))))
        flags = 0 if getattr(attribute.type, "case_sensitive", False) else re.IGNORECASE

        def compile_pattern(query: str) -> Callable[[str], re.Match[str] | None]:
            if self.syntax == "glob":
                return re.compile(fnmatch.translate(normalize(query))).fullmatch
            # Case-folding all of a regex would turn \D into \d.
            composed = unicodedata.normalize("NFC", query)
            pattern = _NON_ASCII_PATTERN.sub(lambda match: re.escape(normalize(match[0]) or " "), composed)
            try:
                return re.compile(pattern, flags).fullmatch
            except (re.error, RecursionError, OverflowError) as error:
                raise QueryError(f"{quote(query)} is not a regular expression: {error}") from None

        def compute_table(queries: Objects, stored_values: StoredValues) -> Floats:
            texts = normalized_values(stored_values).tolist()
            return np.array(
                [np.fromiter(map(bool, map(compile_pattern(query), texts)), bool, len(texts)) for query in queries]
            )

        return Pairwise(lambda query, case: float(bool(compile_pattern(query)(normalize(case)))), table=compute_table)
