"""The interface of a local measure."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from cbrkit.cases import Attribute, AttributeType, CaseBase
from cbrkit.core import Plugin
from cbrkit.similarity.comparers import Comparer, Pairwise


class Measure(Plugin):
    """How similar a case's value is to the query's, from 0 to 1. Write `similarity`, or `bind` for more speed.

    Example:
        >>> class SameInitial(Measure):
        ...     def similarity(self, query, case):
        ...         return float(query[0] == case[0])
        >>> SameInitial().similarity("oak", "olive")
        1.0
    """

    kind: ClassVar[str] = "measure"
    built_ins: ClassVar[Mapping[str, str]] = {
        "equality": "cbrkit.similarity.measures.categorical:Equal",
        "table": "cbrkit.similarity.measures.categorical:PairTable",
        "taxonomy": "cbrkit.similarity.measures.taxonomy:Taxonomy",
        "linear": "cbrkit.similarity.measures.numbers:Linear",
        "less_is_better": "cbrkit.similarity.measures.numbers:LessIsBetter",
        "more_is_better": "cbrkit.similarity.measures.numbers:MoreIsBetter",
        "polynomial": "cbrkit.similarity.measures.numbers:Polynomial",
        "step": "cbrkit.similarity.measures.numbers:Step",
        "exponential": "cbrkit.similarity.measures.numbers:Exponential",
        "sigmoid": "cbrkit.similarity.measures.numbers:Sigmoid",
        "sides": "cbrkit.similarity.measures.numbers:Sides",
        "curve": "cbrkit.similarity.measures.numbers:Curve",
        "ratio": "cbrkit.similarity.measures.numbers:Ratio",
        "cyclic": "cbrkit.similarity.measures.spatial:Cyclic",
        "great_circle": "cbrkit.similarity.measures.spatial:GreatCircle",
        "cosine": "cbrkit.similarity.measures.spatial:Cosine",
        "euclidean": "cbrkit.similarity.measures.spatial:Euclidean",
        "manhattan": "cbrkit.similarity.measures.spatial:Manhattan",
        "overlap": "cbrkit.similarity.measures.intervals:Overlap",
        "jaccard": "cbrkit.similarity.measures.sets:Jaccard",
        "coverage": "cbrkit.similarity.measures.sets:Coverage",
        "tversky": "cbrkit.similarity.measures.sets:Tversky",
        "matching": "cbrkit.similarity.measures.sets:Matching",
        "edit": "cbrkit.similarity.measures.sequences:Edit",
        "dtw": "cbrkit.similarity.measures.sequences:Warping",
        "alignment": "cbrkit.similarity.measures.sequences:Alignment",
        "levenshtein": "cbrkit.similarity.measures.strings:Levenshtein",
        "jaro_winkler": "cbrkit.similarity.measures.strings:JaroWinkler",
        "ngrams": "cbrkit.similarity.measures.strings:Ngrams",
        "substring": "cbrkit.similarity.measures.strings:Substring",
        "pattern": "cbrkit.similarity.measures.strings:Pattern",
        "tfidf": "cbrkit.similarity.measures.texts:TfIdf",
        "bm25": "cbrkit.similarity.measures.texts:Bm25",
        "graph": "cbrkit.similarity.measures.graphs:GraphMeasure",
    }
    packaged: ClassVar[Mapping[str, str]] = {"embedding": "embeddings", "workflow": "workflows"}

    def similarity(self, query: Any, case: Any) -> float:
        """Compare two values, neither of which is missing.

        Args:
            query: The query's value.
            case: The case's value.

        Returns:
            A similarity in [0, 1].
        """
        raise NotImplementedError("a measure defines `similarity` or `bind`")

    def check(self, type: AttributeType) -> None:
        """Validate the measure and its options against an attribute type.

        Args:
            type: The type of the attribute to compare.

        Raises:
            ValueError: If the measure does not support `type`.
        """

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        """Create the comparer for one attribute.

        Args:
            attribute: The attribute to compare.
            cases: The current cases. A measure that reads them must override `fitted`.

        Returns:
            The comparer, which holds all cached and fitted state.
        """
        return Pairwise(self.similarity)

    def purge_texts(self, texts: Sequence[str]) -> None:
        """Delete what a cache outside the process holds about the texts of purged cases.

        The state of a comparer needs no handling, because `purge` discards it.

        Args:
            texts: The texts. By default, they are passed on to the measures among the options.
        """
        for _, option in self:
            options = option.values() if isinstance(option, dict) else option if isinstance(option, tuple) else [option]
            for measure in options:
                if isinstance(measure, Measure):
                    measure.purge_texts(texts)

    @property
    def fitted(self) -> bool:
        """Whether `bind` reads the cases, and so must run again after they change."""
        return False

    @property
    def supervised(self) -> bool:
        """Whether `bind` may read the cases' solutions, which leaks labels into a leave-one-out evaluation."""
        return self.fitted

    @classmethod
    def from_function(cls, function: Callable[[Any, Any], float]) -> Measure:
        """Wrap a function as a measure.

        Args:
            function: Maps a query value and a case value to a similarity in [0, 1].

        Returns:
            A measure that calls `function`.
        """
        return FunctionMeasure(function=function)


class ColumnMeasure(Measure):
    """A measure that is fitted only to the values of the attribute that it compares."""

    @property
    def fitted(self) -> bool:
        return True

    @property
    def supervised(self) -> bool:
        return False


class FunctionMeasure(Measure):
    """A plain function `(query, case) -> similarity`."""

    function: Callable[[Any, Any], float]

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        return Pairwise(self.function)

    @property
    def label(self) -> str:
        return f"the measure {getattr(self.function, '__name__', 'function')!r}"

    def to_config(self) -> object:
        return self.function
