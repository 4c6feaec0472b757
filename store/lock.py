"""Keeps a second writer out. The kernel lifts the lock when its process dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from store.errors import LogLockedError


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    # A file of its own, because closing any descriptor of the database drops SQLite's locks on it.
    lock_path = Path(f"{os.path.realpath(path)}-lock")
    while True:
        with lock_path.open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise LogLockedError(
                    f"{path} is being written by another controller. "
                    "Stop it, or give this one a --store of its own."
                ) from None
            if os.fstat(file.fileno()).st_nlink == 0:
                continue  # The last writer removed the file just after we opened it.
            try:
                yield
            finally:
                with suppress(OSError):
                    lock_path.unlink()
            return
