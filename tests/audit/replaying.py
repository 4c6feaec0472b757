"""The check that every test which leaves a log can end with."""

from controller.audit.replay import replay
from store.reader import LogReader


def check_replays(path):
    """Fails unless deciding again gives the recorded decisions. Returns the `Replay`."""
    with LogReader(path) as log:
        result = replay(log)
    assert result.divergence is None, result.divergence
    return result
