"""Reaches a server without ever showing its password, or waiting for it without end."""

import os
import re
import select
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict

from store.errors import (
    DamageError,
    LogDamagedError,
    LogDeposedError,
    LogFullError,
    LogUnavailableError,
    StoreError,
)
from store.sqlite import as_damage

T = TypeVar("T")

_DEFAULT_TIMEOUT_SECONDS = 10
_DEPOSED = "CP001"
_DISK_FULL = "53100"
_TRANSIENT = ("25006", "25P03")  # The server is read-only, or has ended an idle transaction.

# With any other @, libpq takes a piece of the password for a host or database, and quotes it.
_UNAMBIGUOUS_URL = re.compile(r"postgres(ql)?://([^@/?]*@)?[^@\0]*")


class PostgresConnection(psycopg.Connection[tuple[Any, ...]]):
    timeout_seconds: float = _DEFAULT_TIMEOUT_SECONDS

    def wait(self, gen: PQGen[T], interval: float = 0.1, timeout: float | None = None) -> T:
        # No setting of the server or of TCP ends the wait for a server that is frozen.
        try:
            return super().wait(gen, interval, timeout or self.timeout_seconds)
        except psycopg.OperationalError as error:
            if self.pgconn.transaction_status != psycopg.pq.TransactionStatus.ACTIVE:
                raise
            self.close()
            raise psycopg.errors.ConnectionTimeout(
                f"no reply within {self.timeout_seconds} s"
                if "timeout" in str(error)
                else str(error)
            ) from None

    def was_hung_up(self) -> bool:
        """Between transactions, the server sends something only to close the connection."""
        if self.closed:
            return True
        poll = select.poll()
        poll.register(self.fileno(), select.POLLIN)
        return bool(poll.poll(0))


class Server:
    def __init__(self, url: str) -> None:
        self._parameters = given = _parse(url)
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')}"
        seconds = given.get("connect_timeout") or os.environ.get("PGCONNECT_TIMEOUT", "")
        is_set = re.fullmatch("[1-9][0-9]{0,4}", seconds)
        self.timeout_seconds = int(seconds) if is_set else _DEFAULT_TIMEOUT_SECONDS
        """For a connection, and for the reply to each statement."""

    def connect(self) -> PostgresConnection:
        parameters: dict[str, Any] = {
            "fallback_application_name": "capstan",
            # Or a firewall may forget the connection of a quiet log.
            "keepalives_idle": 60,
            **self._parameters,
            **_system_authorities(self._parameters),
            "connect_timeout": self.timeout_seconds,
            "client_encoding": "UTF8",
        }
        try:
            # Nothing is prepared, as each transaction may be on the tables of another log.
            connection = PostgresConnection.connect(
                autocommit=True, prepare_threshold=None, **parameters
            )
        except UnicodeError:
            raise psycopg.OperationalError("its host name is not valid") from None
        connection.timeout_seconds = self.timeout_seconds
        return connection

    def name_of(self, cluster: str) -> str:
        return f"the log of {cluster} in {self.name}" if cluster else f"the log in {self.name}"


def _system_authorities(given: dict[str, str]) -> dict[str, str]:
    """libpq looks only in the home folder, and the driver's own OpenSSL in the wrong places."""
    mode = given.get("sslmode") or os.environ.get("PGSSLMODE")
    root = given.get("sslrootcert") or os.environ.get("PGSSLROOTCERT")
    is_set_elsewhere = (
        "service" in given
        or "PGSERVICE" in os.environ
        or os.access(Path(os.environ.get("HOME", "/"), ".postgresql", "root.crt"), os.F_OK)
    )
    # Not for verify-ca, which anyone with a public certificate would pass.
    if root == "system":
        is_wanted = mode in (None, "verify-full")
    else:
        is_wanted = mode == "verify-full" and not root and not is_set_elsewhere
    if not is_wanted:
        return {}
    bundle = ssl.get_default_verify_paths().cafile
    return {"sslmode": "verify-full", "sslrootcert": bundle or "system"}


def _parse(url: str) -> dict[str, str]:
    try:
        given = {key: str(value) for key, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, UnicodeError):
        given = None  # The error quotes the URL, so it must not even be the context of ours.
    if (
        given is None
        or not _UNAMBIGUOUS_URL.fullmatch(url)
        or not re.fullmatch("[0-9,]*", given.get("port", ""))
        or any("=" in given.get(key, "") for key in ("host", "dbname", "user"))
    ):
        raise StoreError(
            "--store is not a valid URL, and is not shown as it may hold a password. Write "
            "postgresql://USER@HOST:PORT/DATABASE?OPTION=VALUE and put the password in PGPASSWORD, "
            "or percent-encode its special characters."
        )
    return given


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn whatever goes wrong with the database into a `StoreError` that names the log."""
    try:
        with as_damage():
            yield
    except DamageError as error:
        raise LogDamagedError(
            f"{name} is damaged: {error}. Restore it, or drop its schema to start anew."
        ) from error
    except psycopg.Error as error:
        raise _translated(name, error) from None


def _translated(name: str, error: psycopg.Error) -> StoreError:
    text = error.diag.message_primary or str(error).partition("\n")[0]
    text = " ".join(text.split()).rstrip(".")
    if error.sqlstate == _DEPOSED:
        return LogDeposedError(
            f"{name} has been taken over by another controller, so this one may not write it. "
            "If that was not a replica, give each a database of its own."
        )
    if error.sqlstate == _DISK_FULL:
        return LogFullError(f"{name} cannot grow: the server's disk is full. Free some space.")
    if isinstance(error, psycopg.OperationalError) or error.sqlstate in _TRANSIENT:
        return LogUnavailableError(
            f"{name} is unavailable: {text}. Check the server, the URL and the credentials."
        )
    return StoreError(f"{name}: {text}. Check the database and the rights of its user.")
