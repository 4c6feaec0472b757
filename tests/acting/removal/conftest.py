import pytest

from store.errors import StoreError
from store.writer import LogWriter


class Disk:
    is_full = False


@pytest.fixture
def disk(monkeypatch):
    """While `is_full`, no log takes an append."""
    state, append = Disk(), LogWriter.append

    async def failing(self, records):
        if state.is_full:
            raise StoreError("the disk is full")
        return await append(self, records)

    monkeypatch.setattr(LogWriter, "append", failing)
    return state
