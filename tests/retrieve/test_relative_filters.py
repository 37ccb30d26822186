"""Filters relative to the query, and derived attributes, against a reference scan over random schemas and changes."""

import datetime as dt
import math

import pytest

from cbrkit.index import manager
from cbrkit.retrieve import relative_search
from tests.retrieve.seeds import list_seeds
from tests.retrieve.test_exactness import LEVELS, Scenario

FIRST_DAY = dt.date(2020, 1, 1)
INFO = {
    "sold": "date",
    "area": "number",
    "rooms": "integer",
    "owner": "any",
    "town": "category",
    "grade": {"type": "ordinal", "values": LEVELS},
    "latitude": "number",
    "longitude": "number",
    "location": {"type": "place", "source": ["latitude", "longitude"]},
    "room_size": {"type": "number", "expression": "area / rooms"},
}


def compute_km(case, query):
    latitude, longitude, other_latitude, other_longitude = (
        math.radians(record[name]) for record in (case, query) for name in ("latitude", "longitude")
    )
    haversine = math.sin((latitude - other_latitude) / 2) ** 2
    haversine += math.cos(latitude) * math.cos(other_latitude) * math.sin((longitude - other_longitude) / 2) ** 2
    return 2 * 6371.0088 * math.asin(min(haversine, 1) ** 0.5)


def is_true(predicate, case, query):
    """A comparison with a missing value, or with the result of a division by zero, is false."""
    try:
        return predicate(case, query)
    except TypeError, ValueError, ZeroDivisionError:
        return False


def is_earlier(case, query):
    return case["sold"] < query["sold"]


def is_within(radius_km):
    return lambda case, query: compute_km(case, query) <= radius_km


def has_same(name):
    return lambda case, query: case[name] is not None and str(case[name]).lower() == str(query[name]).lower()


PREDICATES = {
    "case.sold < query.sold": is_earlier,
    "query.sold - '20d' <= case.sold <= query.sold": lambda c, q: 0 <= (q["sold"] - c["sold"]).days <= 20,
    "abs(query.sold - case.sold) < 3": lambda c, q: abs((q["sold"] - c["sold"]).days) < 3,
    "case.sold + '30d' > query.sold": lambda c, q: (q["sold"] - c["sold"]).days < 30,
    "distance(case.location, query.location) <= 1.5": is_within(1.5),
    "40 >= distance(query.location, case.location)": is_within(40),
    "distance(case.location, query.location) > 5": lambda c, q: compute_km(c, q) > 5,
    "abs(case.area / query.area - 1) <= 0.2": lambda c, q: abs(c["area"] / q["area"] - 1) <= 0.2,
    "query.area / case.area >= 1.5": lambda c, q: q["area"] / c["area"] >= 1.5,
    "-case.area * query.rooms <= 0.1 - query.area": lambda c, q: -c["area"] * q["rooms"] <= 0.1 - q["area"],
    "case.area + 0.1 == query.area": lambda c, q: c["area"] + 0.1 == q["area"],
    "case.room_size > query.room_size": lambda c, q: c["area"] / c["rooms"] > q["area"] / q["rooms"],
    "case.rooms == query.rooms": lambda c, q: c["rooms"] == q["rooms"],
    "case.area - case.rooms > query.area": lambda c, q: c["area"] - c["rooms"] > q["area"],
    "case.grade >= query.grade": lambda c, q: LEVELS.index(c["grade"]) >= LEVELS.index(q["grade"]),
    "case.town == query.town": has_same("town"),
    "case.owner == query.owner": has_same("owner"),
    "case.owner != query.owner": lambda c, q: not has_same("owner")(c, q),
    "query.rooms > 1 or case.sold < query.sold": lambda c, q: q["rooms"] > 1 or is_earlier(c, q),
    "query.rooms > 1 or distance(case.location, query.location) <= 9": lambda c, q: (
        q["rooms"] > 1 or is_within(9)(c, q)
    ),
    "case.town == query.town or case.sold < query.sold": lambda c, q: has_same("town")(c, q) or is_earlier(c, q),
    "case.stock <= 5": lambda c, _: c["stock"] <= 5,
}


class RelativeScenario(Scenario):
    info = Scenario.info | INFO

    def generate_info(self, missing_rate=0.05):
        rng = self.rng
        centre = rng.choice([(52, 13), (52, 13), (0, 179.95), (0, -179.95), (89.95, 0)])
        values = {
            "sold": FIRST_DAY + dt.timedelta(days=rng.randrange(200)),
            "area": rng.choice([-1, 1, 1, 1]) * rng.randint(1, 40) / 10,
            "rooms": rng.randint(0 if missing_rate else 1, 3),
            "owner": rng.choice([str, str.upper])(f"o{rng.randrange(30)}"),
            "town": f"t{int(rng.expovariate(0.3))}",
            "grade": rng.choice(LEVELS),
            "latitude": centre[0] + rng.uniform(-0.05, 0.05),
            "longitude": centre[1] + rng.uniform(-0.05, 0.05),
        }
        values = {name: None if rng.random() < missing_rate else value for name, value in values.items()}
        if values["latitude"] is None or values["longitude"] is None:
            values |= {"latitude": None, "longitude": None}
        return super().generate_info() | values

    def generate_query(self, missing_rate):
        return super().generate_query(missing_rate) | self.generate_info(missing_rate=0)

    def generate_filter(self):
        return self.rng.sample(list(PREDICATES), self.rng.choice([1, 1, 2, 3]))

    def passes_filter(self, where, case, query):
        return all(is_true(PREDICATES[text], case, query) for text in where)


@pytest.mark.parametrize("seed", list_seeds(60))
def test_relative_filters_equal_a_scan(seed, monkeypatch):
    if seed % 4:  # small case bases then use the index too, and retry before they scan
        monkeypatch.setattr(relative_search, "MAX_DIRECT_SCAN_PAIRS", 0)
        monkeypatch.setattr(relative_search, "SCANS_PER_BUILD", 0)
        monkeypatch.setattr(relative_search, "MIN_CASES_PER_RETRIEVED_CASE", 1)
    if seed % 2:
        monkeypatch.setattr(manager, "BUILD_COST_PER_TREE", 0)
    scenario = RelativeScenario(seed)
    for _ in range(3):
        where = scenario.generate_filter()
        for _ in range(2):
            scenario.assert_queries_equal_scan(where)
            for _ in range(scenario.rng.choice([1, 5, 40])):
                scenario.apply_random_change()
    scenario.assert_leave_one_out_equals_scan(
        [scenario.rng.choice(["case.town == query.town", "case.sold < query.sold"])]
    )
