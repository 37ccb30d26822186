import pytest

import cbrkit
from cbrkit.testing.store_workload import check_mixed_workload


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 7))
def test_partitions_equal_the_model_and_a_fresh_engine(tmp_path, seed):
    check_mixed_workload(cbrkit.Store.model_validate(tmp_path / "store.sqlite"), tmp_path, seed)
