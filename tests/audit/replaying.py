"""The check that every test which leaves a log can end with."""

from controller.audit.replay import replay
from controller.audit.verify.verification import verify
from store.reader import LogReader


def check_replays(path):
    """Fails unless the log is sound and decides again as recorded. Returns the `Replay`."""
    with LogReader(path) as log:
        problem, result = verify(log).problem, replay(log)
    assert problem is None, problem
    assert result.divergence is None, result.divergence
    return result
