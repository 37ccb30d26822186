"""Runs the ordinary engine on cases that stay in other processes.

A back end, such as the Dask plugin, implements `CaseSource` and `SearchBackend`. Each of its workers holds a `Shard`.
"""

from cbrkit.cluster.engine import ClusterEngine, connect_engine
from cbrkit.cluster.errors import ClusterError
from cbrkit.cluster.merge import ShardCandidates, merge_top_k
from cbrkit.cluster.parquet import ParquetSlice, list_case_files, partition_files
from cbrkit.cluster.partitions import connect_partitioned_engine
from cbrkit.cluster.protocols import CaseSource, SearchBackend
from cbrkit.cluster.row_contents import RowContent
from cbrkit.cluster.serialization import SerializedCases, SerializedColumn
from cbrkit.cluster.shard import CaseSummary, Shard
from cbrkit.cluster.shard_search import FittedSimilarity, ShardRequest

__all__ = [
    "CaseSource",
    "CaseSummary",
    "ClusterEngine",
    "ClusterError",
    "FittedSimilarity",
    "ParquetSlice",
    "RowContent",
    "SearchBackend",
    "SerializedCases",
    "SerializedColumn",
    "Shard",
    "ShardCandidates",
    "ShardRequest",
    "connect_engine",
    "connect_partitioned_engine",
    "list_case_files",
    "merge_top_k",
    "partition_files",
]
