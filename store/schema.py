"""Recognises a log by its schema, and brings an older one up to date."""

from collections.abc import Sequence
from contextlib import closing
from importlib import resources

from store.errors import DamageError, NewerLogError
from store.sql import number
from store.sqlite import Sqlite, connect, not_a_log

APPLICATION_ID = int.from_bytes(b"CPSN")
PAGE_BYTES = 4096


def migrations(package: str = "migrations") -> list[str]:
    """The scripts in order. Running the first N gives format N."""
    scripts = (file for file in resources.files(package).iterdir() if file.name[0].isdigit())
    return [file.read_text("utf-8") for file in sorted(scripts, key=lambda file: file.name)]


def require_known_format(name: object, version: int, newest: int) -> None:
    if version > newest:
        raise NewerLogError(
            f"{name} is in format {version}, and this release knows formats up to {newest}. "
            "Use a newer release of Capstan."
        )


def recognise(db: Sqlite, path: object) -> int:
    """The format of the log; 0 for a database in which nothing was ever created."""
    application, version = number(db, "PRAGMA application_id"), _version(db)
    if application != APPLICATION_ID:
        if application == 0 and version == 0 and not _objects(db):
            return 0
        raise not_a_log(path)
    scripts = migrations()
    require_known_format(path, version, len(scripts))
    with closing(connect(":memory:")) as pristine:
        migrate(pristine, scripts[: max(version, 1)], log_id="")
        expected = _objects(pristine)
    # A foreign view or trigger would run its own SQL inside our statements.
    if version < 1 or _objects(db) != expected:
        raise DamageError(f"its tables, indexes and triggers are not those of format {version}")
    return version


def migrate(db: Sqlite, scripts: Sequence[str], log_id: str, *, wal: bool = False) -> None:
    """Run the scripts that are due, each in a transaction of its own. A new log gets the id."""
    current = _version(db)
    if current == 0:
        db.execute(f"PRAGMA page_size = {PAGE_BYTES}")
        db.execute("PRAGMA auto_vacuum = INCREMENTAL")
    if wal:  # After those two, which it would fix at their defaults.
        db.execute("PRAGMA journal_mode = WAL").fetchall()
    for version, script in enumerate(scripts[current:], start=current + 1):
        try:
            db.executescript(f"BEGIN IMMEDIATE;\n{script}")
            if version == 1:
                db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                db.execute("UPDATE log SET id = ?", (log_id,))
            db.execute(f"PRAGMA user_version = {version}")
            db.commit()
        finally:
            db.rollback()


def _version(db: Sqlite) -> int:
    return number(db, "PRAGMA user_version") or 0


def _objects(db: Sqlite) -> set[tuple[object, ...]]:
    # ANALYZE, which database browsers like to run, adds tables of statistics. They hold no code.
    return set(
        db.execute(
            "SELECT type, name, tbl_name, substr(sql, 1, 4096) FROM sqlite_master "
            "WHERE NOT (type = 'table' AND name IN ('sqlite_stat1', 'sqlite_stat4')) LIMIT 200"
        )
    )
