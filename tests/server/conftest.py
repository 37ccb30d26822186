import pytest

CONFIG = """\
name: cars
cases: cars.csv
id: vin
problem:
  year: integer
  miles: {type: number, weight: 2, range: [0, 200000]}
  fuel: category
  condition: {type: ordinal, values: [poor, fair, good]}
solution:
  verdict: category
info: [dealer]
retrieve: {k: 3}
profiles:
  thrifty: {problem: {fuel: 5}}
"""
TOKEN = "0123456789abcdef"
QUERY = {"year": 2015, "miles": 62000, "fuel": "diesel"}
MARKUP = "<img src=x onerror=alert(1)>"
CASES = f"""\
vin,year,miles,fuel,condition,verdict,dealer
a,2015,60000,diesel,good,buy,{MARKUP}
b,2010,65000,petrol,good,haggle,North
c,2016,150000,diesel,poor,avoid,South
d/1,2005,180000,petrol,poor,avoid,
e,2020,10000,electric,good,buy,North
f,2012,90000,diesel,fair,haggle,South
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def config_path(tmp_path):
    (tmp_path / "cars.csv").write_text(CASES)
    (tmp_path / "cars.yaml").write_text(CONFIG)
    return tmp_path / "cars.yaml"


@pytest.fixture
def every_type_config():
    """A config with an attribute of each built-in type, a nested object and a solution of two parts."""
    problem = {
        "size": {"type": "number", "range": [0, 100]},
        "new": "boolean",
        "grade": {"type": "ordinal", "values": ["low", "high"]},
        "day": "date",
        "moment": "datetime",
        "clock": "time",
        "wait": "duration",
        "tags": "set",
        "steps": "sequence",
        "band": "interval",
        "spot": "place",
        "point": "vector",
        "code": "string",
        "story": "text",
        "net": "graph",
        "motor": {"weight": 2, "attributes": {"power": "integer", "kind": "category"}},
    }
    cases = [
        {
            "size": 7.5 * index,
            "new": index % 2 == 0,
            "grade": "high" if index > 5 else "low",
            "day": f"2024-03-{index + 1:02}",
            "moment": f"2024-03-01T{index:02}:30:00",
            "clock": f"{index:02}:15",
            "wait": f"{index + 1}h",
            "tags": ["red", f"t{index % 3}"],
            "steps": ["cut", "mix", "bake"][: index % 3 + 1],
            "band": [index, index + 4],
            "spot": [50 + index / 10, 8.5],
            "point": [1, index / 10],
            "code": f"AB-{index * 7}",
            "story": f"the pump leaks {'oil' if index % 2 else 'water'}",
            "net": {
                "nodes": [{"id": "a"}, {"id": "b"}, {"id": "c"}],
                "edges": [{"source": "a", "target": "bc"[index % 2]}],
            },
            "motor": {"power": 50 + index, "kind": "ab"[index % 2]},
            "fix": "seal" if index < 6 else "swap",
            "cost": 10.0 * index,
        }
        for index in range(12)
    ]
    return {"problem": problem, "solution": {"fix": "category", "cost": "number"}, "cases": cases}
