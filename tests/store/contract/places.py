"""One log in each back end, behind the same few methods."""

import secrets
import sqlite3
from contextlib import closing, contextmanager

import psycopg

from store.locations import logs_at, writer_at
from store.postgres.tables import schema_of
from tests.store.logs import fill, tampering


class Place:
    def __init__(self, location, cluster):
        self.location = str(location)
        self.cluster = cluster

    def writer(self):
        return writer_at(self.location, self.cluster)

    @contextmanager
    def reader(self):
        with logs_at(self.location) as logs, logs.reader(self.cluster) as reader:
            yield reader

    async def filled(self, last, checkpoint_every):
        async with self.writer() as writer:
            await fill(writer, last, checkpoint_every)
        return self


class InFolder(Place):
    churn_limit_bytes = 2**20

    def __init__(self, folder):
        super().__init__(folder, "fleet/prod")
        self._file = folder / "fleet_prod.db"

    def execute(self, statement):
        with closing(sqlite3.connect(self._file, isolation_level=None)) as db:
            db.execute(statement)

    def tamper(self, script):
        with tampering(self._file) as db:
            db.executescript(script)


class InDatabase(Place):
    churn_limit_bytes = 2 * 2**20
    """Higher, because the names of a segment stay until it is sealed, and rows are larger."""

    def __init__(self, url):
        super().__init__(url, f"fleet/c{secrets.token_hex(4)}")

    def connect(self):
        options = f"-c search_path={schema_of(self.cluster)}"
        return psycopg.connect(self.location, options=options)

    def execute(self, statement):
        with self.connect() as db:
            db.execute(statement)

    def tamper(self, script):
        """As the owner of the tables can: with the triggers switched off."""
        tables = ("events", "names", "checkpoints")
        off, on = (
            "".join(f"ALTER TABLE {table} {switch} TRIGGER USER;" for table in tables)
            for switch in ("DISABLE", "ENABLE")
        )
        self.execute(f"{off} {script}; {on}")
