"""Starts real servers on loopback."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import uvicorn


@contextmanager
def start_server_process(config_path, *options, port=0, **environment_variables):
    """Run `cbrkit serve`, yield its URL once it is ready, and kill it without a graceful shutdown."""
    command = [sys.executable, "-m", "cbrkit", "serve", str(config_path), "--port", str(port), *options]
    environment = {name: value for name, value in os.environ.items() if name != "CBRKIT_TOKEN"}
    with tempfile.TemporaryDirectory() as directory:
        log_path = Path(directory, "log")
        with log_path.open("w") as log_file:
            process = subprocess.Popen(command, stderr=log_file, env=environment | environment_variables)
        try:
            while not (match := re.search(r"Ready at (\S+) ", log_path.read_text())):
                assert process.poll() is None, log_path.read_text()
                time.sleep(0.05)
            yield match[1]
        finally:
            process.kill()
            process.wait()
            sys.stderr.write(log_path.read_text())


@contextmanager
def start_server_thread(app):
    """Serve an ASGI app on a thread of this process, and yield its URL."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
