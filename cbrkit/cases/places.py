"""Places as unit vectors, and the great-circle distances between them."""

from collections.abc import Sequence
from itertools import chain
from weakref import WeakKeyDictionary

import numpy as np

from cbrkit.cases.table import Column
from cbrkit.cases.types.collections import Position
from cbrkit.cases.vocabulary import Vocabulary
from cbrkit.core import Floats

EARTH_RADIUS_KM = 6371.0088  # the mean radius

_vectors_by_vocabulary: WeakKeyDictionary[Vocabulary, Floats] = WeakKeyDictionary()


def to_unit_vectors(positions: Sequence[Position] | Floats) -> Floats:
    """Return an array of shape (positions, 3)."""
    if not isinstance(positions, np.ndarray):
        positions = np.fromiter(chain.from_iterable(positions), float, 2 * len(positions))
    latitudes, longitudes = np.radians(positions).reshape(-1, 2).T
    cosines = np.cos(latitudes)
    return np.column_stack([cosines * np.cos(longitudes), cosines * np.sin(longitudes), np.sin(latitudes)])


def get_unit_vectors(column: Column) -> Floats:
    """Return the unit vector of each row of a column of places, with NaN for a missing value."""
    vectors = np.full((len(column), 3), np.nan)
    if (is_stored := column.cells >= 0).any():
        vocabulary = column.table.vocabularies[column.attribute.slot]
        stored = _vectors_by_vocabulary.get(vocabulary, vectors[:0])
        if new_positions := vocabulary.values[len(stored) :]:
            stored = _vectors_by_vocabulary[vocabulary] = np.concatenate([stored, to_unit_vectors(new_positions)])
        if is_stored.all():
            return stored.take(column.cells.astype(np.intp), axis=0)
        vectors[is_stored] = stored[column.cells[is_stored].astype(np.intp)]
    if (is_unseen := column.cells < 0).any():
        if lazy_arrays := column.get_lazy_arrays():
            positions, indices = lazy_arrays
            if len(positions) > len(indices):
                positions, indices = positions[indices], np.arange(len(indices))
        else:
            distinct, indices = column.take(is_unseen).distinct()
            positions = [column.table.decode(column.attribute, cell) for cell in distinct.cells.tolist()]
        vectors[is_unseen] = to_unit_vectors(positions)[indices]
    return vectors


def compute_distances_km(left: Floats, right: Floats) -> Floats:
    """Return the great-circle distance between each pair of unit vectors."""
    differences = left - right
    chords = np.sqrt(np.einsum("ij,ij->i", differences, differences))
    return np.asarray(2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chords / 2, 1)))


def to_chord_lengths(distances_km: Floats) -> Floats:
    """Return the Euclidean distances between unit vectors that are `distances_km` apart."""
    return np.asarray(2 * np.sin(np.clip(distances_km / EARTH_RADIUS_KM, -np.pi, np.pi) / 2))
