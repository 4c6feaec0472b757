"""Creates the schema of a log, and brings an older one up to date."""

from collections.abc import Sequence

from store.errors import StoreError
from store.postgres.tables import Tables
from store.schema import migrations as scripts_in
from store.schema import require_known_format
from store.sql import number, select


def migrations() -> list[str]:
    return scripts_in("migrations.postgres")


def recognise(db: Tables, name: str, newest: int) -> int:
    """The format of the log; 0 if there is none."""
    if number(db, "SELECT 1 WHERE to_regclass(?) IS NOT NULL", f"{db.schema}.log") is None:
        return 0
    version = number(db, "SELECT format FROM log") or 0
    require_known_format(name, version, newest)
    return version


def migrate(db: Tables, name: str, scripts: Sequence[str], log_id: str) -> None:
    """Inside the caller's transaction, so all of it happens or none."""
    # Whoever comes second waits here, and then finds nothing left to do.
    db.execute("SELECT pg_advisory_xact_lock(hashtextextended(?, 0))", (db.schema,))
    current = recognise(db, name, len(scripts))
    if current == 0:
        _create_schema(db, name)
    for version, script in enumerate(scripts[current:], start=current + 1):
        db.script(script)
        db.execute("UPDATE log SET format = ?", (version,))
    if current == 0:
        db.execute("UPDATE log SET id = ?, cluster = ?", (log_id, db.cluster))


def _create_schema(db: Tables, name: str) -> None:
    ((encoding,),) = select(db, tuple[str], "SHOW server_encoding")
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise StoreError(
            f"{name} cannot hold every name in the encoding {encoding}. "
            "Create the database with ENCODING 'UTF8'."
        )
    # IF NOT EXISTS would need the right to create one even if an administrator has done so.
    if number(db, "SELECT 1 FROM pg_namespace WHERE nspname = ?", db.schema) is None:
        db.script(f"CREATE SCHEMA {db.schema}")
