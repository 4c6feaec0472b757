"""A real PostgreSQL server on loopback, and fixtures that give each test an empty database."""

import os
import pwd
import secrets
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.testbed.process import Process, free_port, plain_environment
from tests.testbed.programs import programs
from tests.testbed.waiting import PATIENCE_SECONDS

PACKAGE = "postgresql=17"


class Postgres:
    """`url` is that of a database whose owner has no other right, and must give a password."""

    def __init__(self, folder: Path):
        self.port = free_port()
        self.password = secrets.token_hex(8)
        self.url = ""
        self._folder = folder
        self._process = None
        self._account, cache = {}, None
        if os.geteuid() == 0:
            # The server refuses to run as root, and nobody else can reach root's own cache.
            nobody, cache = pwd.getpwnam("nobody"), Path("/var/cache")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": ()}
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        self._programs = programs(PACKAGE, names=("initdb", "postgres"), cache=cache)
        (folder / "password").write_text(self.password)
        (folder / "password").chmod(0o644)
        subprocess.run(
            [
                *(self._programs / "initdb", "--pgdata=data", "--username=admin", "--no-sync"),
                *("--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"),
            ],
            cwd=folder,
            env=plain_environment(),
            check=True,
            stdout=subprocess.DEVNULL,
            **self._account,
        )

    def start(self):
        """Returns when it takes connections. Does nothing if it runs."""
        if self._process and self._process.running:
            return
        settings = ("listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off")
        self._process = Process(
            [self._programs / "postgres", "-D", "data", "-p", self.port]
            + [f"--{each}" for each in settings],
            self._folder / "postgres.log",
            cwd=self._folder,
            **self._account,
        )
        deadline = time.monotonic() + PATIENCE_SECONDS
        while "ready to accept connections" not in self._process.output:
            assert self._process.running and time.monotonic() < deadline, self._process.output
            time.sleep(0.02)

    def stop(self):
        """As in a crash: connections break, and the next start has to recover."""
        if self._process and self._process.running:
            self._process.send(signal.SIGQUIT)
            while self._process.running:
                time.sleep(0.02)

    def new_database(self, options="") -> str:
        name = f"test_{secrets.token_hex(4)}"
        self.as_admin(f"CREATE DATABASE {name} OWNER capstan {options}")
        return f"postgresql://capstan:{self.password}@127.0.0.1:{self.port}/{name}"

    def empty(self):
        """Much faster than a new database, which is hundreds of files."""
        name = self.url.rpartition("/")[2]
        self.as_admin(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        self.as_admin(
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
        )
        with psycopg.connect(self.url, autocommit=True) as connection:
            ours = "SELECT nspname FROM pg_namespace WHERE nspname LIKE 'capstan%'"
            for (schema,) in connection.execute(ours).fetchall():
                connection.execute(f"DROP SCHEMA {schema} CASCADE")

    def as_admin(self, sql):
        url = f"postgresql://admin:{self.password}@127.0.0.1:{self.port}/postgres"
        with psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []


@contextmanager
def running_postgres():
    # Not under pytest's folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="capstan-postgres-") as folder:
        server = Postgres(Path(folder))
        try:
            server.start()
            server.as_admin(f"CREATE ROLE capstan LOGIN PASSWORD '{server.password}'")
            server.url = server.new_database()
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres_server():
    with pytest.MonkeyPatch.context() as patch:
        # Variables such as PGHOSTADDR would lead a client to another server than its URL names.
        for name in [name for name in os.environ if name.startswith("PG")]:
            patch.delenv(name)
        with running_postgres() as server:
            yield server


@pytest.fixture
def postgres(postgres_server):
    """The server, with an empty database at `url`. A test may `stop` and `start` it."""
    yield postgres_server
    postgres_server.start()
    postgres_server.empty()
