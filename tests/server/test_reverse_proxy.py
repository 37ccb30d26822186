"""The app behind nginx, on loopback."""

import os
import shutil
import socket
import subprocess
import time

import httpx
import pytest

import cbrkit
from cbrkit.server import create_app
from tests.server.conftest import QUERY, TOKEN
from tests.server.server_process import start_server_thread

pytestmark = pytest.mark.slow

NGINX_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass {upstream_url};
            proxy_set_header Host $host;
            proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
        }}
    }}
}}
"""


@pytest.fixture
def proxy_url(config_path, tmp_path):
    executable = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if executable is None:
        report_missing = pytest.fail if "CI" in os.environ else pytest.skip
        report_missing("nginx is not installed")
    with start_server_thread(create_app(cbrkit.load(config_path), token=TOKEN)) as upstream_url:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        (tmp_path / "nginx.conf").write_text(NGINX_CONFIG.format(port=port, upstream_url=upstream_url))
        with subprocess.Popen([executable, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as process:
            try:
                while not (tmp_path / "nginx.pid").exists():  # written after the port is bound
                    assert process.poll() is None
                    time.sleep(0.02)
                yield f"http://127.0.0.1:{port}"
            finally:
                process.kill()


def post_query(url, headers):
    headers = {"Authorization": f"Bearer {TOKEN}", **headers}
    return httpx.post(f"{url}/solve", json={"query": QUERY}, headers=headers, timeout=60, trust_env=False)


def test_same_origin_request_is_allowed_when_proxy_drops_port(proxy_url):
    assert post_query(proxy_url, {"Origin": proxy_url, "Sec-Fetch-Site": "same-origin"}).status_code == 200


def test_page_on_another_port_is_denied(proxy_url):
    origin = "http://127.0.0.1:3000"
    assert post_query(proxy_url, {"Origin": origin, "Sec-Fetch-Site": "same-site"}).status_code == 403
    assert post_query(proxy_url, {"Origin": origin}).status_code == 403
