"""Requests are passed to the app in this process; the addresses in them are only labels."""

import pytest
from fastapi import FastAPI
from starlette.testclient import TestClient

import cbrkit
from cbrkit.server import create_app, serve
from tests.server.conftest import TOKEN

AUTHORIZATION = {"Authorization": f"Bearer {TOKEN}"}
REMOTE_ADDRESS = "192.0.2.7"


@pytest.fixture(params=["", pytest.param("/cbr", marks=pytest.mark.slow)], ids=["served", "mounted"])
def get_status(request, config_path):
    engine = cbrkit.load(config_path)
    mount_path = request.param

    def get_status(headers=None, client_address="127.0.0.1", path="/health", **options):
        app = create_app(engine, **options)
        if mount_path:
            host_app = FastAPI()
            host_app.mount(mount_path, app)
            app = host_app
        client = TestClient(app, base_url="http://localhost:8000", client=(client_address, 50000))
        return client.get(mount_path + path, headers=headers).status_code

    return get_status


@pytest.mark.parametrize(
    ("host_header", "client_address"),
    [("localhost:8000", "127.0.0.1"), ("[::1]:8000", "::1"), ("127.0.0.1", "::ffff:127.0.0.1")],
)
def test_loopback_client_is_allowed(get_status, host_header, client_address):
    assert get_status({"Host": host_header}, client_address) == 200


def test_same_origin_request_is_allowed(get_status):
    assert get_status({"Origin": "http://localhost:8000", "Sec-Fetch-Site": "same-origin"}) == 200


@pytest.mark.parametrize("host_header", ["shop.example", "localhost.example", "127.0.0.1.example", "[", ""])
def test_unlisted_host_is_denied(get_status, host_header):
    assert get_status({"Host": host_header}) == 403
    assert get_status({"Host": host_header, **AUTHORIZATION}, token=TOKEN) == 403


def test_listed_host_is_allowed(get_status):
    assert get_status({"Host": "Shop.example:80"}, hosts=["shop.example"]) == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://shop.example"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Origin": "http://shop.example", "Sec-Fetch-Site": "same-origin"},
        {"Origin": "http://localhost:3000", "Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_cross_origin_request_is_denied(get_status, headers):
    assert get_status(headers) == 403


def test_cross_site_link_to_workbench_is_allowed(get_status):
    assert get_status({"Sec-Fetch-Site": "cross-site"}, path="/") == 200


def test_remote_client_is_denied_by_default(get_status):
    assert get_status(client_address=REMOTE_ADDRESS) == 403
    assert get_status({"X-Forwarded-For": REMOTE_ADDRESS}) == 403


def test_missing_or_wrong_token_is_unauthorized(get_status):
    assert get_status(token=TOKEN) == 401
    assert get_status({"Authorization": "Bearer wrong"}, token=TOKEN) == 401
    assert get_status(path="/openapi.json", token=TOKEN) == 401


def test_remote_client_with_token_is_allowed(get_status):
    assert get_status({"Host": REMOTE_ADDRESS, **AUTHORIZATION}, REMOTE_ADDRESS, token=TOKEN) == 200


@pytest.mark.parametrize("path", ["/", "/workbench/main.js"])
def test_static_files_need_no_token(get_status, path):
    assert get_status(path=path, token=TOKEN) == 200


def test_authenticated_app_allows_remote_but_not_cross_origin_requests(get_status):
    assert get_status(client_address=REMOTE_ADDRESS, authenticated=True) == 200
    assert get_status({"Origin": "http://shop.example"}, authenticated=True) == 403


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", REMOTE_ADDRESS])
def test_non_loopback_bind_requires_token(config_path, monkeypatch, host):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("a socket was opened"))
    with pytest.raises(cbrkit.ConfigError, match="needs a token"):
        serve(cbrkit.load(config_path), host)


@pytest.mark.parametrize("token", ["", "short", "with a space in it"])
def test_invalid_token_is_rejected(config_path, token):
    with pytest.raises(cbrkit.ConfigError, match="at least 16"):
        create_app(cbrkit.load(config_path), token=token)
