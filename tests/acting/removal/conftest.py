import pytest

from controller.audit.replay import replay
from controller.audit.verify.verification import verify
from controller.model.event import Decision
from controller.model.events.lifecycle import PassPlanned
from store.errors import StoreError
from store.reader import LogReader
from store.writer import LogWriter
from tests.audit.replaying import check_replays
from tests.simulator.autoscaler import Autoscaler


@pytest.fixture
def log_check():
    """Most tests here log an intent by hand, and `verify` rightly stops at that."""

    def check(path):
        with LogReader(path) as log:
            problem, divergence = verify(log).problem, replay(log).divergence
        assert problem is None or "no planning pass made it" in problem.message, problem
        assert divergence is None, divergence

    return check


@pytest.fixture
async def autoscaler(world, tmp_path):
    """An intent that a test hands in is not the planner's, so only other logs can be replayed."""
    process = Autoscaler(world, tmp_path / "capstan.db")
    yield process
    await process.kill()
    planned = sum(marker.decisions for marker in process.events(PassPlanned))
    if process.store.exists() and planned == len(process.events(Decision)):
        check_replays(process.store)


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
