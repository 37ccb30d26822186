import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    """Two workers, each a process of its own."""
    directory = str(tmp_path_factory.mktemp("workers"))
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": directory}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, silence_logs=50, **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
