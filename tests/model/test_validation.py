"""Large bodies take another way through the validators than small ones."""

from msgspec.structs import replace

from controller.runtime.records import to_entry
from controller.state.checkpoint import dump_state, load_state
from store.reader import LogReader

PADDING = b" " * 2**18


def test_a_large_event_or_ledger_reads_as_a_small_one_does(incident):
    with LogReader(incident.path) as log:
        padded = [to_entry(replace(each, body=PADDING + each.body)) for each in log.read()]
        bodies = [log.latest_checkpoint(each.seq).body for each in log.checkpoints()]
    assert padded == incident.entries
    assert [dump_state(load_state(PADDING + body)) for body in bodies] == bodies != []
