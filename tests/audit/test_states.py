import pytest

from controller.audit.errors import AuditError
from controller.audit.states import range_of, state_at
from controller.state.checkpoint import dump_state
from controller.state.state import State
from store.reader import LogReader


def test_the_state_at_a_position_is_the_fold_up_to_it(incident):
    state = State()
    with LogReader(incident.path) as log:
        around = {point.seq + step for point in log.checkpoints() for step in (-1, 0, 1)}
        for entry in incident.entries:
            state.apply(entry)
            if entry.seq in around or entry.seq % 50 == 1:
                assert dump_state(state_at(log, entry.seq)) == dump_state(state)


def test_a_state_that_retention_has_dropped_is_explained(incident, tmp_path):
    with LogReader(incident.without_observations(tmp_path / "old.db")) as log:
        assert range_of(log).after == log.checkpoints()[0].seq > 50
        with pytest.raises(AuditError, match="retention has dropped the observations before 2026"):
            state_at(log, 50)
