import pytest

from cbrkit.reuse.lazy_sequence import LazySequence


class Squares(LazySequence[int]):
    def __len__(self):
        return 12

    def compute_item(self, index):
        return index * index


@pytest.mark.parametrize("index", [0, 5, -1, slice(2, 5), slice(None, None, -3), slice(20, 30)])
def test_indexing_matches_a_list(index):
    assert Squares()[index] == [number * number for number in range(12)][index]


def test_index_out_of_range_raises():
    with pytest.raises(IndexError):
        Squares()[12]


def test_repr_is_truncated():
    assert repr(Squares()).endswith("64, 81] and 2 more")
