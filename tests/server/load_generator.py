"""Concurrent clients that solve and learn."""

import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection


def post_json(connection, path, **body):
    connection.request("POST", path, json.dumps(body))
    response = connection.getresponse()
    content = response.read()
    assert response.status == 200, content
    return json.loads(content)


def generate_load(url, create_problem, create_solution, duration_seconds, client_count=16):
    """Return the acknowledged case ids. `create_problem(index)` must be unique, so that it has one exact match."""
    deadline = time.monotonic() + duration_seconds

    def run_client(client_index):
        learned_ids = []
        with closing(HTTPConnection(url.removeprefix("http://"), timeout=120)) as connection:
            for index in itertools.count(client_index, client_count):
                problem = create_problem(index)
                solution = create_solution(index)
                post_json(connection, "/solve", query=problem)
                case_id = post_json(connection, "/learn", problem=problem, solution=solution)["case"]["id"]
                learned_ids.append(case_id)
                answer = post_json(connection, "/solve", query=problem)
                assert answer["matches"][0]["id"] == case_id
                assert answer["solution"] == solution
                if time.monotonic() > deadline:
                    return learned_ids

    with ThreadPoolExecutor(client_count) as executor:
        return list(itertools.chain.from_iterable(executor.map(run_client, range(client_count))))
