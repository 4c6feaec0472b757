"""Real checkpoints of earlier releases are tried in tests/compatibility."""

import pytest

from controller.model.codec import UnreadableEvent
from controller.model.upgrades import LEDGER_FORMAT, LEDGER_UPGRADES, upgrade_ledger
from controller.state.checkpoint import dump_state, load_state
from controller.state.state import State


def test_every_earlier_format_of_the_ledger_has_an_upgrade():
    assert [*LEDGER_UPGRADES] == [*range(1, LEDGER_FORMAT)]


def test_a_ledger_of_today_is_left_as_it_is():
    body = dump_state(State())
    assert upgrade_ledger(body) is body


def test_a_checkpoint_of_a_later_release_is_named_as_such():
    with pytest.raises(UnreadableEvent, match="format 99 is unknown to this release"):
        load_state(b'{"format":99,"position":1}\n')


@pytest.mark.parametrize(
    "body",
    [b"", b"[]", b"{}", b'{"growth":1,"removals":1}', b'{"growth":{"groups":[]},"removals":1}'],
)
def test_a_malformed_ledger_of_format_1_is_named_as_such(body):
    with pytest.raises(UnreadableEvent, match="malformed"):
        load_state(body)
