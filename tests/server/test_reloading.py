import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import httpx
import pytest

from tests.server.server_process import start_server_process

pytestmark = pytest.mark.slow

CONFIG = "cases: cases.csv\nproblem: {x: number}\nsolution: {y: category}\n"
TIMEOUT_SECONDS = 60


def test_changed_files_are_loaded_without_dropping_a_request(tmp_path):
    cases_path, config_path = tmp_path / "cases.csv", tmp_path / "config.yaml"
    cases_path.write_text("x,y,z\n1,first,other\n")
    config_path.write_text(CONFIG)
    stop_event = Event()
    with start_server_process(config_path) as url, ThreadPoolExecutor(1) as pool:

        def solve_query(x=1):
            response = httpx.post(f"{url}/solve", json={"query": {"x": x}}, timeout=TIMEOUT_SECONDS)
            return response.raise_for_status().json()["solution"]

        def solve_until_stopped():
            while not stop_event.wait(0.01):
                solve_query()

        def wait_for_solution(expected):
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while solve_query() != expected:
                assert time.monotonic() < deadline
                time.sleep(0.1)

        background_requests = pool.submit(solve_until_stopped)
        try:
            httpx.post(f"{url}/learn", json={"problem": {"x": 9}, "solution": {"y": "learned"}}).raise_for_status()
            cases_path.write_text("x,y,z\n1,second,other\n")
            wait_for_solution({"y": "second"})
            assert solve_query(9) == {"y": "learned"}

            config_path.write_text("problem: [")
            time.sleep(2)
            assert solve_query() == {"y": "second"}

            config_path.write_text(CONFIG.replace("{y:", "{z:"))
            wait_for_solution({"z": "other"})
        finally:
            stop_event.set()
        background_requests.result()
