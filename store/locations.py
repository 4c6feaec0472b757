"""Finds the back end that a `--store` names.

Writers and PostgreSQL's driver are imported when they are needed, so that reading starts fast.
"""

import re
from contextlib import AbstractAsyncContextManager, AbstractContextManager, closing
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from store.errors import StoreError
from store.folder import FileLogs
from store.reader import LogReader

if TYPE_CHECKING:
    from store.base_writer import Writer

_DRY_RUN = "dry-run"
_CLUSTER = re.compile(r"[a-z0-9][a-z0-9-]{0,62}/[a-z0-9][a-z0-9.-]{0,252}")
# Wider than the valid URLs: one with a slip in it must not become a file named after a password.
_MEANT_FOR_A_DATABASE = re.compile(
    r"(?![./])(postgres(ql)?:|.*(://|:.*@|password\s*=))", re.I | re.S
)


class Logs(Protocol):
    """All the logs at one location."""

    name: str

    def clusters(self) -> list[str]:
        """Sorted. The log of a controller outside a fleet has the empty name."""

    def reader(self, cluster: str) -> LogReader: ...

    def close(self) -> None: ...


def is_database(location: str) -> bool:
    """If so, the location may hold a password, and must not be shown."""
    return _MEANT_FOR_A_DATABASE.match(location) is not None


def require_cluster_name(cluster: str) -> None:
    if not _CLUSTER.fullmatch(cluster):
        raise StoreError(f"{cluster[:100]!r} is not the NAMESPACE/NAME of a Cluster. Write both.")


def writer_at(
    location: str, cluster: str = "", *, dry_run: bool = False, checked_through: int = 0
) -> AbstractAsyncContextManager["Writer"]:
    """The writer of the log of a Cluster, `namespace/name`, or without one of the only log.

    In a database, entering it deposes any earlier writer, so take the Lease first. A dry run,
    which takes none, has a log of its own there. A caller that has followed the log there
    says how far it has checked the chains, which the writer then does not do again.
    """
    if cluster:
        require_cluster_name(cluster)
    if is_database(location):
        _require_driver()
        from store.postgres.writer import PostgresWriter

        name = f"{cluster}:{_DRY_RUN}".lstrip(":") if dry_run else cluster
        return PostgresWriter(location, name, checked_through)
    from store.writer import LogWriter, writer_in

    if cluster:
        return writer_in(Path(location), cluster)
    return LogWriter(location, keeps_reserve=True)


def logs_at(location: str) -> AbstractContextManager[Logs]:
    if is_database(location):
        _require_driver()
        from store.postgres.reading import PostgresLogs

        return closing(PostgresLogs(location))
    return closing(FileLogs(Path(location)))


def _require_driver() -> None:
    try:
        import_module("psycopg")
    except ImportError:
        raise StoreError(
            "--store names a database, but the extra capstan-autoscaler[postgres] is missing. "
            "In Capstan's checkout, run: pip install '.[postgres]'"
        ) from None
