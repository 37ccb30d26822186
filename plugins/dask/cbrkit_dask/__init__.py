"""cbrkit on a Dask cluster, for case bases that do not fit one machine."""

from cbrkit.cluster import ClusterEngine, ClusterError
from cbrkit_dask.loading import load

__all__ = ["ClusterEngine", "ClusterError", "load"]
