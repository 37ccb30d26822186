"""A real, password-protected PostgreSQL server on a Unix socket in a temporary directory."""

import glob
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import pytest


class PostgresServer:
    password = "correct-horse"

    def __init__(self, bin_directory, directory):
        self.bin_directory = bin_directory
        self.directory = directory
        self.system_user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL does not run as root
        (directory / "password").write_text(self.password)
        if self.system_user:
            for path in (directory, directory / "password"):
                shutil.chown(path, self.system_user)
        self.run_program("initdb", "-U", "app", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--no-sync")

    def run_program(self, program, *arguments):
        command = [self.bin_directory / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.directory, user=self.system_user, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        # The store must be durable even if the server's default is not. Only processes crash here, so fsync is off.
        options = f"-k {self.directory} -p 5432 -c listen_addresses='' -c synchronous_commit=off -c fsync=off"
        self.run_program("pg_ctl", "start", "-l", "log", "-o", options)

    def stop_immediately(self):
        self.run_program("pg_ctl", "stop", "-m", "immediate")

    def execute_sql(self, statement):
        with psycopg.connect(self.get_url(), password=self.password, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def get_url(self, user="app", socket_directory=None):
        return f"postgresql://{user}@/postgres?host={socket_directory or self.directory}&port=5432"


def require_program(path, debian_package):
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the Debian package {debian_package} is not installed")
    return Path(path).resolve()


@pytest.fixture(scope="session")
def server():
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    bin_directory = require_program(initdb, "postgresql").parent
    with tempfile.TemporaryDirectory() as directory:
        server = PostgresServer(bin_directory, Path(directory))
        server.start()
        yield server
        server.stop_immediately()


@pytest.fixture
def url(server, monkeypatch):
    """The URL of a database without a store."""
    monkeypatch.setenv("PGPASSWORD", server.password)
    server.execute_sql("DROP TABLE IF EXISTS cbrkit_steps")
    return server.get_url()


@pytest.fixture
def pooled_url(server, url):
    """The URL of a PgBouncer in transaction mode, whose clients share one server connection."""
    program = require_program(shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin"), "pgbouncer")
    with tempfile.TemporaryDirectory() as directory:
        if server.system_user:
            shutil.chown(directory, server.system_user)
        Path(directory, "users.txt").write_text(f'"app" "{server.password}"\n')
        Path(directory, "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host={server.directory} port=5432\n"
            f"[pgbouncer]\nunix_socket_dir = {directory}\nlisten_port = 5432\n"
            "auth_type = scram-sha-256\nauth_file = users.txt\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        with subprocess.Popen([program, "-q", "pgbouncer.ini"], cwd=directory, user=server.system_user) as process:
            try:
                deadline = time.monotonic() + 30
                while not Path(directory, ".s.PGSQL.5432").exists():
                    assert process.poll() is None, "pgbouncer exited"
                    assert time.monotonic() < deadline, "pgbouncer did not create its socket"
                    time.sleep(0.02)
                yield server.get_url(socket_directory=directory)
            finally:
                process.kill()
