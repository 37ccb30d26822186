import asyncio
import json
import subprocess
import sys

import pytest
from jsonschema import validate
from pydantic import BaseModel
from starlette.testclient import TestClient

import cbrkit
from cbrkit.io.yaml_text import read_yaml
from cbrkit.server import create_app
from cbrkit.server.requests import MAX_BODY_BYTES
from tests.server.conftest import QUERY


def find_documented_operation(document, request):
    _, first_segment, *other_segments = request.url.path.split("/")
    for path, path_item in document["paths"].items():
        if path.split("/")[1] == first_segment and ("{" in path) == bool(other_segments):
            return path_item.get(request.method.lower())
    return None


def create_client(engine, **options):
    """Return a client that validates every response against the OpenAPI document."""
    client = TestClient(create_app(engine, **options), base_url="http://localhost")
    document = client.get("/openapi.json").json()

    def validate_response(response):
        if operation := find_documented_operation(document, response.request):
            schema = operation["responses"][str(response.status_code)]["content"]["application/json"]["schema"]
            validate(json.loads(response.read()), schema | {"components": document["components"]})

    client.event_hooks["response"] = [validate_response]
    return client


@pytest.fixture
def client(config_path):
    return create_client(cbrkit.load(config_path))


@pytest.mark.slow
@pytest.mark.parametrize("command", ["solve", "retrieve"])
def test_json_matches_cli(config_path, client, command):
    arguments = [command, config_path, "year=2015", "miles=62000", "fuel=diesel", "-k2", "--explain", "--format=json"]
    cli_json = json.loads(subprocess.check_output([sys.executable, "-m", "cbrkit", *arguments]))
    assert client.post(f"/{command}", json={"query": QUERY, "k": 2, "explain": True}).json() == cli_json


def test_query_options_match_library(config_path, client):
    engine = cbrkit.load(config_path)
    for options in ({}, {"k": 1}, {"weights": {"year": 9}}, {"where": {"year": {"lt": 2014}}}, {"profile": "thrifty"}):
        answer = client.post("/solve", json={"query": QUERY, **options}).json()
        assert answer == engine.solve(QUERY, **options).to_json()


@pytest.mark.parametrize(
    ("body", "expected_detail"),
    [
        ({"query": {"mils": 1}}, "did you mean 'miles'"),
        ({"query": {"miles": "far"}}, "miles: 'far' is not a number"),
        ({"query": {}}, "compares nothing"),
        ({"query": QUERY, "k": 1001}, "less than or equal to 1000"),
        ({"query": QUERY, "k": True}, "k: got True"),
        ({"query": QUERY, "wieghts": {}}, "did you mean 'weights'"),
        ({"query": QUERY, "weights": {"year": -1}}, "0 or more"),
        ({"query": QUERY, "profile": "none"}, "unknown profile"),
        ({}, "query: this key is required"),
        ([QUERY], "send a JSON object"),
    ],
)
def test_invalid_query_returns_422_with_cause(client, body, expected_detail):
    response = client.post("/solve", json=body)
    assert response.status_code == 422, response.text
    assert expected_detail in response.json()["detail"], response.text


@pytest.mark.parametrize("body", [b"{", b"\xff", b"[" * 100_000, b'{"query": {"fuel": "\\ud800"}}'], ids=range(4))
def test_malformed_json_is_rejected(client, body):
    assert "not JSON" in client.post("/solve", content=body).json()["detail"]


def test_size_limits_are_enforced(client):
    assert client.post("/solve", content=b" " * (MAX_BODY_BYTES + 1)).status_code == 413
    assert client.post("/solve", content=iter([b" " * MAX_BODY_BYTES, b"{}"])).status_code == 413
    assert client.post("/solve_many", json={"queries": [QUERY] * 1001}).status_code == 422
    assert "too many matches" in client.post("/retrieve_many", json={"queries": [QUERY] * 51, "k": 1000}).text


def test_numbers_as_text_are_parsed(client):
    text_body, number_body = (
        {"query": {"miles": miles}, "where": {"miles": {"ge": miles}}} for miles in ("60.000,5", 60000.5)
    )
    assert client.post("/solve", json=text_body).json() == client.post("/solve", json=number_body).json()
    assert "ambiguous" in client.post("/solve", json={"query": {"miles": "60,000"}}).json()["detail"]


def test_file_paths_are_rejected(config_path, client):
    path = str(config_path.with_suffix(".csv"))
    for route in ("/solve_many", "/retrieve_many"):
        for queries in (path, [path], {"year": path}):
            assert client.post(route, json={"queries": queries}).status_code == 422
    assert client.post("/solve", json={"query": path}).status_code == 422
    assert client.post("/learn", json={"problem": path, "solution": path}).status_code == 422


def test_batch_continues_after_invalid_row(client):
    queries = [QUERY, {"miles": "far"}, {"year": 2005, "fuel": "petrol"}]
    answers = client.post("/solve_many", json={"queries": queries}).json()
    summaries = client.post("/solve_many", json={"queries": queries, "matches": False}).json()
    single_answer = client.post("/solve", json={"query": QUERY}).json()
    assert {key: answers[0][key] for key in single_answer} == single_answer
    verdict = single_answer["solution"]["verdict"]
    assert summaries[0]["probability"] == {"verdict": pytest.approx(single_answer["probabilities"]["verdict"][verdict])}
    assert summaries[0]["case_ids"] == [match["id"] for match in single_answer["matches"]]
    assert summaries == [{key: item[key] for key in summaries[0]} for item in answers]
    assert "'far' is not a number" in summaries[1]["reason"]
    retrievals = client.post("/retrieve_many", json={"queries": queries, "k": 1}).json()
    assert [[match["id"] for match in item["matches"]] for item in retrievals] == [["a"], [], ["d/1"]]
    assert client.post("/solve_many", json={"queries": []}).json() == []


def test_learn_correct_forget_and_undo(config_path, client):
    learn_body = {"problem": QUERY, "solution": {"verdict": "steal"}, "id": "x/y", "actor": "app", "reason": "sold"}
    assert client.post("/learn", json=learn_body).json()["lacks"] == ["condition"]
    assert client.post("/solve", json={"query": QUERY}).json()["solution"] == {"verdict": "steal"}
    assert client.patch("/cases/x/y", json={"values": {"year": 2001}}).json()["problem"]["year"] == 2001
    assert cbrkit.load(config_path).cases["x/y"].problem["year"] == 2001
    assert client.delete("/cases/x%2Fy").json() == {"id": "x/y"}
    assert client.get("/cases/x/y").status_code == 404
    client.post("/undo").raise_for_status()
    assert client.get("/cases/x/y").json()["solution"] == {"verdict": "steal"}
    history = client.get("/history").json()
    assert [(event["action"], event["actor"]) for event in history[:2]] == [("learn", "app"), ("correct", "service")]
    assert client.get("/health").json() == {"status": "ready", "cases": 7, "revision": 4, "read_only": False}


def test_reject_and_confirm_record_outcomes(client):
    first = client.post("/record", json={"query": QUERY, "id": "t1"}).json()
    assert [item["id"] for item in client.get("/pending").json()["answers"]] == ["t1"]
    assert client.post("/reject", json={"id": "t1"}).json()["status"] == "rejected"
    second = client.post("/record", json={"query": QUERY}).json()
    assert first["solution"] == {"verdict": "buy"}
    assert second["solution"] == {"verdict": "haggle"}
    assert client.post("/confirm", json={"id": second["id"]}).json()["case"]["solution"] == second["solution"]
    assert client.get(f"/answers/{second['id']}").json()["status"] == "confirmed"
    assert client.get("/pending").json() == {"total": 0, "answers": []}
    assert client.post("/confirm", json={"id": "t9"}).status_code == 404


def test_read_only_app_rejects_writes(config_path):
    client = create_client(cbrkit.load(config_path), read_only=True)
    routes = [("POST", f"/{name}") for name in ("learn", "record", "confirm", "reject", "undo")]
    for method, path in [*routes, ("PATCH", "/cases/a"), ("DELETE", "/cases/a")]:
        assert client.request(method, path).status_code == 403
    assert client.post("/solve", json={"query": QUERY}).status_code == 200
    assert "/learn" not in client.get("/openapi.json").json()["paths"]
    assert not config_path.with_suffix(".sqlite").exists()


def test_case_pages_match_full_sort():
    records = [
        {"x": None if index % 7 == 0 else index * 37 % 11, "c": "bCa"[index % 3], "n": str(index * 13 % 25)}
        for index in range(60)
    ]
    client = create_client(cbrkit.load({"cases": records, "problem": {"x": "integer", "c": "category"}, "info": ["n"]}))
    for name, sort_key in {"x": int, "c": str.lower, "n": int}.items():
        values = {str(index): record[name] for index, record in enumerate(records, 1)}
        keys = {case_id: sort_key(value) for case_id, value in values.items() if value is not None}
        missing_ids = [case_id for case_id in values if case_id not in keys]
        for is_descending in (False, True):
            ids = []
            for offset in (0, 25, 50, 75):
                parameters = {"sort": name, "descending": is_descending, "offset": offset, "limit": 25}
                ids += [case["id"] for case in client.get("/cases", params=parameters).json()["cases"]]
            assert ids == sorted(keys, key=keys.get, reverse=is_descending) + missing_ids
    assert client.get("/cases", params={"where": '{"c": "a"}'}).json()["total"] == 20
    assert client.get("/cases", params={"where": "{"}).status_code == 422
    assert client.post("/solve", json={"query": {"x": 1}}).status_code == 422


@pytest.mark.parametrize("profile", [None, "thrifty"])
def test_weights_yaml_reproduces_answers(config_path, client, profile):
    options = {"weights": {"year": 3.5, "miles": 1}, "profile": profile}
    config_path.with_name("part.yaml").write_text(client.post("/weights", json=options).json()["yaml"])
    config = read_yaml(config_path).content | read_yaml(config_path.with_name("part.yaml")).content
    expected = cbrkit.load(config, cases=config_path.with_suffix(".csv")).solve(QUERY, profile=profile).to_json()
    assert client.post("/solve", json={"query": QUERY, **options}).json() == expected


def test_weights_yaml_keeps_relative_paths(config_path):
    config_path.with_name("fuels.yaml").write_text("fuel: {fossil: [diesel, petrol], clean: [electric]}")
    measure = "{type: category, measure: {use: taxonomy, file: fuels.yaml}}"
    config_path.write_text(config_path.read_text().replace("fuel: category", f"fuel: {measure}"))
    assert (
        "file: fuels.yaml"
        in create_client(cbrkit.load(config_path)).post("/weights", json={"weights": {}}).json()["yaml"]
    )


def test_openapi_is_typed_from_case_schema(client):
    problem = client.get("/openapi.json").json()["components"]["schemas"]["Problem"]["properties"]
    assert {name: schema["anyOf"][0] for name, schema in problem.items()} == {
        "year": {"type": "integer"},
        "miles": {"type": "number", "minimum": 0, "maximum": 200000},
        "fuel": {"type": "string"},
        "condition": {"type": "string", "enum": ["poor", "fair", "good"]},
    }


@pytest.mark.slow
def test_every_type_round_trips(every_type_config):
    client = create_client(cbrkit.load(every_type_config))
    query = client.get("/schema").json()["example"]
    nearest = client.post("/solve", json={"query": query, "explain": True}).json()["matches"][0]
    assert nearest["problem"] == query
    assert nearest["similarity"] == pytest.approx(1)
    assert client.post("/rival", json={"query": query}).json()["match"]["solution"]["fix"] == "swap"
    counterfactual = client.post("/counterfactual", json={"query": query}).json()
    assert client.post("/solve", json={"query": counterfactual["query"]}).json()["solution"]["fix"] == "swap"
    assert client.post("/compare", json={"query": query, "ids": ["9", "2"]}).json()["nearer"]["id"] == "2"
    assert len(client.post("/plausible", json={"query": query, "level": 0.5}).json()["plausible"]["cost"]) == 2
    assert "weight: 4" in client.post("/weights", json={"weights": {"motor": 4}}).json()["yaml"]
    for name in nearest["local"]:
        assert client.get("/cases", params={"sort": name}).json()["total"] == 12
    for chart in ("case_map", "curves"):
        assert "<svg" in client.get(f"/charts/{chart}").json()["svg"]


def test_plugin_type_is_documented():
    class Part(BaseModel):
        name: str
        parts: list[Part] = []

    class Assembly(cbrkit.AttributeType):
        python_type = Part

        def parse(self, value):
            return Part.model_validate(value)

        def key(self, value):
            return value.model_dump_json()

    kit = {"name": "bike", "parts": [{"name": "bell", "parts": []}]}
    client = create_client(cbrkit.load({"problem": {"kit": {"type": Assembly()}}, "cases": [{"kit": kit}]}))
    assert client.post("/retrieve", json={"query": {"kit": kit}}).json()["matches"][0]["problem"] == {"kit": kit}
    assert client.get("/schema").json()["attributes"][0]["json_type"] == "object"


@pytest.mark.parametrize("content_type", ["application/json", "application/x-www-form-urlencoded", "text/plain"])
def test_body_is_json_whatever_its_content_type(client, content_type):
    body = json.dumps({"query": QUERY}).encode("utf-8-sig")
    assert client.post("/solve", content=body, headers={"Content-Type": content_type}).status_code == 200


@pytest.mark.parametrize(
    ("method", "url", "body", "expected_detail"),
    [
        ("GET", "/cases?limt=1", None, "did you mean 'limit'"),
        ("GET", "/cases?limit=0", None, "limit: "),
        ("GET", "/charts/curves?k=3", None, "only to the chart `regions`"),
        ("DELETE", "/cases/a?resaon=x", None, "did you mean 'reason'"),
        ("PATCH", "/cases/a", {}, "values: this key is required"),
        ("POST", "/solve?k=1", {"query": QUERY}, "not in the query string"),
    ],
)
def test_invalid_parameter_returns_422_with_cause(client, method, url, body, expected_detail):
    response = client.request(method, url, json=body)
    assert response.status_code == 422
    assert expected_detail in response.json()["detail"]


def test_store_is_never_read_on_event_loop(config_path, monkeypatch):
    engine = cbrkit.load(config_path)
    app = create_app(engine)
    repository_class = type(engine.context.repository)
    original_sync = repository_class.sync
    read_count = 0

    def sync_repository(repository):
        nonlocal read_count
        read_count += 1
        with pytest.raises(RuntimeError, match="no running event loop"):
            asyncio.get_running_loop()
        return original_sync(repository)

    monkeypatch.setattr(repository_class, "sync", sync_repository)
    client = TestClient(app, base_url="http://localhost")
    for path in ("/solve", "/retrieve") * 3:
        client.post(path, json={"query": QUERY}).raise_for_status()
    for path in ("/health", "/schema", "/cases", "/openapi.json"):
        client.get(path).raise_for_status()
    assert read_count >= 9


def test_recommendation_routes(client):
    preferences = {"year": {"ge": 2011, "le": 2015}, "fuel": {"in": ["diesel", "electric"]}}
    matches = client.post("/retrieve", json={"query": preferences, "k": 2}).json()["matches"]
    assert sorted((match["id"], match["similarity"]) for match in matches) == [("a", 1), ("f", 1)]
    assert client.post("/retrieve_similar", json={"id": "a", "k": 1}).json()["matches"][0]["id"] == "f"
    assert client.post("/retrieve_similar", json={"id": "absent"}).status_code == 404
    where = {"fuel": "electric", "condition": "poor"}
    assert client.post("/suggest_relaxations", json={"where": where}).json()["relaxations"] == [
        {"conditions": ["fuel = electric"], "case_count": 2},
        {"conditions": ["condition = poor"], "case_count": 1},
    ]


def test_new_labels_turns_the_notice_into_an_error(client):
    request = {"query": {"fuel": "deisel"}}
    assert "did you mean 'diesel'?" in client.post("/retrieve", json=request).json()["notices"][0]
    assert client.post("/retrieve", json=request | {"new_labels": []}).json()["new_label"] == "deisel"
    assert client.post("/retrieve", json=request | {"new_labels": ["deisel"]}).status_code == 200
