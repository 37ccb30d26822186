"""Recognizes geographic coordinates."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from cbrkit.cases.places import compute_distances_km, to_unit_vectors
from cbrkit.cases.types.collections import Place, Position
from cbrkit.config.inference import names
from cbrkit.core import Floats

_PRECISE_PAIR = re.compile(r"[-+]?\d+\.\d{3,}\s*[,; ]\s*[-+]?\d+\.\d{3,}")
_DECIMAL_PAIR = re.compile(r"[-+]?\d+\.\d+\s*[,; ]\s*[-+]?\d+(\.\d+)?|[-+]?\d+\s*[,;]\s+[-+]?\d+(\.\d+)?")


def are_places(name: str, values: Sequence[object]) -> bool:
    """Return whether each value of the column `name` is a latitude with a longitude."""
    is_named_place = names.is_named(name, names.PLACE)
    if all(isinstance(value, str) for value in values):
        texts = [str(value) for value in values]
        is_likely = all(map(_DECIMAL_PAIR.fullmatch, texts)) and (
            is_named_place or 2 * sum(bool(_PRECISE_PAIR.fullmatch(text)) for text in texts) > len(texts)
        )
    elif all(isinstance(value, list | tuple | np.ndarray) for value in values):
        is_likely = is_named_place
    else:
        is_likely = all(isinstance(value, Mapping) and len(value) == 2 for value in values)
    return is_likely and all(map(_is_place, values))


def find_coordinate_pairs(numbers_by_column: Mapping[str, Floats]) -> dict[str, list[str]]:
    """Return the latitude and longitude columns of each place, by a name for it.

    >>> find_coordinate_pairs({"pickup_lat": np.array([52.5]), "pickup_lon": np.array([13.4])})
    {'pickup_location': ['pickup_lat', 'pickup_lon']}
    """

    def find_columns(pattern: re.Pattern[str], max_degrees: int) -> dict[str, str]:
        """Return the matching columns by the other words in their names."""
        words_by_column = {name: names.normalize_column_name(name) for name in numbers_by_column}
        return {
            "_".join(pattern.sub("location", words).split()): name
            for name, words in words_by_column.items()
            if pattern.search(words) and not (np.abs(numbers_by_column[name]) > max_degrees).any()
        }

    latitudes, longitudes = find_columns(names.LATITUDE, 90), find_columns(names.LONGITUDE, 180)
    return {
        name: [latitudes[name], longitudes[name]]
        for name in latitudes
        if longitudes.get(name, latitudes[name]) != latitudes[name]
    }


def declare_place(source: list[str], latitudes: Floats, longitudes: Floats) -> dict[str, object]:
    """Return the declaration of a place that counts as much as its two columns, and scales with the cases' region."""
    declaration: dict[str, object] = {"type": "place", "source": source, "weight": len(source)}
    (south, north), (west, east) = (np.nanpercentile(degrees, [1, 99]) for degrees in (latitudes, longitudes))
    corners = to_unit_vectors([Position(south, west), Position(north, east)])
    diagonal_km = float(f"{compute_distances_km(corners[:1], corners[1:])[0]:.2g}")
    if diagonal_km > 0 and east - west <= 180:  # a wider region may wrap around the globe
        declaration["measure"] = {"use": "great_circle", "max": f"{diagonal_km:g}km"}
    return declaration


def _is_place(value: object) -> bool:
    try:
        Place().read(value)
    except ValueError:
        return False
    return True
