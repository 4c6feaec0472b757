"""Writes chosen events as a new log, with their sequence numbers and chains of its own."""

import math
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path

from store import appending, schema
from store import checkpoints as checkpoint_table
from store.chains import LINK_BYTES
from store.errors import StoreError
from store.names import NameIds
from store.records import Checkpoint, Record
from store.sqlite import Sqlite, connect, explained, transaction

_BATCH_BYTES = 2**20


def write_export(
    path: Path,
    records: Iterable[Record],
    checkpoints: Iterable[Checkpoint] = (),
    *,
    origin: str,
    damaged_from: int | None = None,
) -> None:
    """Create the file whole or not at all. `origin` is the id of the log that the events are from.

    Records are in order, and may skip numbers. An existing file is never replaced. New chains
    would hide damage, so they are broken at the first event from `damaged_from` on.
    """
    with explained(path):
        # A WAL left by another log would be applied to this one.
        for taken in (path, Path(f"{path}-wal")):
            if os.path.lexists(taken):
                raise StoreError(f"{taken} already exists. Remove it, or choose another name.")
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".capstan-") as folder:
            draft = Path(folder, "export").absolute()
            with closing(connect(draft.as_uri())) as db:
                _fill(db, records, checkpoints, origin, damaged_from)
            draft.rename(path)


def _fill(
    db: Sqlite,
    records: Iterable[Record],
    checkpoints: Iterable[Checkpoint],
    origin: str,
    damaged_from: int | None,
) -> None:
    schema.migrate(db, schema.migrations(), uuid.uuid4().hex)
    ids = NameIds()
    with transaction(db, write=True):
        db.execute("UPDATE log SET origin = ?", (origin,))
        for is_sound, part in groupby(records, lambda each: each.seq < (damaged_from or math.inf)):
            if not is_sound:
                _break_chains(db)
            for batch in _batches(part):
                appending.append(db, ids, batch)
        if damaged_from:
            _break_chains(db)  # The damage may be that the last events are missing.
        for checkpoint in checkpoints:
            checkpoint_table.save(db, checkpoint)


def _break_chains(db: Sqlite) -> None:
    db.execute("UPDATE chains SET head_link = ?", (b"\xff" * LINK_BYTES,))


def _batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch: list[Record] = []
    size = 0
    for record in records:
        batch.append(record)
        size += len(record.body) + 100 * (1 + len(record.subjects))
        if size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch
