import pytest

from controller.audit.replay import replay
from controller.audit.verify.verification import verify
from store.errors import StoreError
from store.reader import LogReader
from store.writer import LogWriter


@pytest.fixture
def log_check():
    """Most tests here log an intent by hand, and `verify` rightly stops at that."""

    def check(path):
        with LogReader(path) as log:
            problem, divergence = verify(log).problem, replay(log).divergence
        assert problem is None or "no planning pass made it" in problem.message, problem
        assert divergence is None, divergence

    return check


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
