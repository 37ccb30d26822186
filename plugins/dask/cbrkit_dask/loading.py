"""Creates an engine on a Dask cluster."""

from functools import partial
from typing import cast

from distributed import Client

from cbrkit import ConfigError, Store
from cbrkit.cluster import ClusterEngine, ClusterError, connect_engine, connect_partitioned_engine, list_case_files
from cbrkit.core import quote, validate_integer
from cbrkit.engine import ConfigSource, resolve_config
from cbrkit_dask.source import open_files


def load(
    config: ConfigSource,
    client: Client | str,
    *,
    cases: object = None,
    store: ConfigSource | Store | None = None,
    trust: bool = False,
    shards: int | None = None,
) -> ClusterEngine:
    """Create an engine whose cases stay on the workers. The other arguments are those of `cbrkit.load`.

    Args:
        config: Its cases must be Parquet files that the client and every worker find under the same path.
        client: A client, or the address of a scheduler.
        shards: The number of contiguous partitions. By default one per worker, or more if they would be large.

    Returns:
        The engine, once every shard is indexed. With `partition_by`, `get_partition` creates the shards.

    Raises:
        ConfigError: The config is invalid, or its cases are not Parquet files.
        DataError: A row does not fit the config, or an id is repeated.
        ClusterError: The scheduler cannot be reached, or no worker joins it.

    Example:
        >>> engine = load("flats.yaml", "tcp://127.0.0.1:8786")  # doctest: +SKIP
    """
    resolved_config = resolve_config(config, cases=cases, store=store, trust=trust)
    list_case_files(resolved_config)  # reports invalid files before a connection is attempted
    shard_count = None if shards is None else validate_integer("shards", shards, 1)
    open_source = partial(open_files, _connect_client(client), shard_count=shard_count)
    if resolved_config.config.partition_by:
        return cast(ClusterEngine, connect_partitioned_engine(resolved_config, open_source))
    return connect_engine(resolved_config, *open_source(resolved_config))


def _connect_client(client: Client | str) -> Client:
    if isinstance(client, Client):
        return client
    if not isinstance(client, str) or not client.strip():
        raise ConfigError(f"client must be a distributed.Client or its scheduler's address, got {quote(client)}")
    try:
        return Client(client, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise ClusterError(f"cannot reach a Dask scheduler at {quote(client)}: {error}") from error
