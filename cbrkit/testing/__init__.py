"""The conformance kit: checks that a plugin meets the contracts of its kind. They need no test framework."""

from cbrkit.testing.assertions import ConformanceError
from cbrkit.testing.datasets import cars
from cbrkit.testing.phases import check_adapter, check_policy, check_retriever, check_reuser, check_reviser
from cbrkit.testing.plugins import check_plugin
from cbrkit.testing.readers import check_importer, check_reader
from cbrkit.testing.similarity import check_aggregate, check_measure, check_type
from cbrkit.testing.stores import check_store

__all__ = [
    "ConformanceError",
    "cars",
    "check_adapter",
    "check_aggregate",
    "check_importer",
    "check_measure",
    "check_plugin",
    "check_policy",
    "check_reader",
    "check_retriever",
    "check_reuser",
    "check_reviser",
    "check_store",
    "check_type",
]
