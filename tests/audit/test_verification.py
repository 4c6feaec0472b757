"""Each check can fail. The forged logs have sound chains, so only the check in question sees it."""

from dataclasses import replace

import pytest
from msgspec import structs

from controller.audit.states import state_at
from controller.audit.verify.verification import verify
from controller.model.event import Entry
from controller.model.events.lifecycle import (
    ControllerStarted,
    PassPlanned,
    StillWatching,
    ViewSynced,
)
from controller.model.events.removal import MachineRemoved, RemovalDecided, RemovalStepTaken
from controller.model.events.scale_up import DuplicateSuppressed, ReplicasWritten, ScaleUpDecided
from controller.model.facts.groups import Group
from controller.model.facts.pods import Pod
from controller.state.checkpoint import dump_state
from store.reader import LogReader
from tests.audit.incident import group, write_log
from tests.store.logs import tampering


def problem_of(path):
    with LogReader(path) as log:
        found = verify(log).problem
    return found and (found.check, found.seq)


def edit(entry, **fields):
    return {entry.seq: replace(entry.event, **fields)}


def test_a_log_of_the_real_controller_is_sound(incident, tmp_path):
    with LogReader(incident.path) as log:
        result = verify(log)
    assert (result.problem, result.folded, result.checkpoints) == (None, len(incident.entries), 2)
    assert problem_of(incident.forged(tmp_path / "copy.db", {})) is None
    assert problem_of(incident.without_observations(tmp_path / "old.db")) is None


def write_without_intent(incident):
    entry = incident.first(ReplicasWritten)
    return edit(entry, decision=1), "intent", entry.seq


def second_write_for_one_intent(incident):
    entry = incident.first(StillWatching)
    return {entry.seq: incident.first(ReplicasWritten).event}, "intent", entry.seq


def removal_without_intent(incident):
    entry = incident.first(RemovalStepTaken)
    return edit(entry, decision=incident.first(ScaleUpDecided).seq), "intent", entry.seq


def another_machine_goes(incident):
    entry = incident.first(MachineRemoved)
    return edit(entry, machine="default/bystander"), "intent", entry.seq


def write_in_a_dry_run(incident):
    entry = incident.first(ControllerStarted)
    settings = entry.event.settings.model_copy(update={"dry_run": True})
    return edit(entry, settings=settings), "intent", incident.first(ReplicasWritten).seq


def pass_on_a_stale_view(incident):
    changes = {incident.first(ViewSynced).seq: StillWatching()}
    return changes, "stale-view", incident.first(PassPlanned).seq


def pass_that_missed_an_event(incident):
    entry = incident.first(PassPlanned)
    return edit(entry, position=1), "order", entry.seq


def decision_outside_a_pass(incident):
    entry = incident.first(PassPlanned)
    return {entry.seq: StillWatching()}, "order", entry.seq + 1


def above_the_maximum(incident):
    entry = incident.first(ScaleUpDecided)
    return edit(entry, replicas_after=11), "bounds", entry.seq


def below_the_minimum(incident):
    entry = incident.first(RemovalDecided)
    return edit(entry, vacancies=1), "bounds", entry.seq


def paused_group(incident):
    entry = incident.first(ScaleUpDecided)
    seen = [e for e in incident.find(Group, key=group("spot")) if e.seq < entry.seq]
    return edit(seen[-1], pause="true"), "group", entry.seq


def victim_that_was_replaced(incident):
    entry = incident.first(RemovalDecided)
    return edit(entry, victims=(replace(entry.event.victims[0], uid="x"),)), "victim", entry.seq


def demand_met_twice(incident):
    entry = incident.first(DuplicateSuppressed)
    again = replace(incident.first(ScaleUpDecided).event, replicas_before=2, replicas_after=4)
    return {entry.seq: again}, "demand", entry.seq


@pytest.mark.parametrize(
    "forgery",
    [
        write_without_intent,
        second_write_for_one_intent,
        removal_without_intent,
        another_machine_goes,
        write_in_a_dry_run,
        pass_on_a_stale_view,
        pass_that_missed_an_event,
        decision_outside_a_pass,
        above_the_maximum,
        below_the_minimum,
        paused_group,
        victim_that_was_replaced,
        demand_met_twice,
    ],
)
def test_a_broken_invariant_is_named_at_its_first_event(incident, tmp_path, forgery):
    changes, check, seq = forgery(incident)
    assert problem_of(incident.forged(tmp_path / "forged.db", changes)) == (check, seq)


def test_a_machine_is_not_removed_twice(incident, tmp_path):
    first = incident.first(RemovalDecided)
    marker = replace(incident.first(PassPlanned).event, position=first.seq, decisions=1)
    again = [Entry(first.seq + 1, first.time, marker), replace(first, seq=first.seq + 2)]
    path = write_log(tmp_path / "forged.db", [*incident.entries[: first.seq], *again])
    assert problem_of(path) == ("victim", first.seq + 2)


@pytest.mark.parametrize(
    ("change", "check"),
    [({"type": "Bogus"}, "format"), ({"body": b"{}"}, "format"), ({"version": 99}, "format")],
)
def test_an_event_that_cannot_be_read_is_named(incident, tmp_path, change, check):
    seq = incident.first(ScaleUpDecided).seq

    def spoil(record):
        return structs.replace(record, **change) if record.seq == seq else record

    assert problem_of(write_log(tmp_path / "forged.db", incident.entries, edit=spoil)) == (
        check,
        seq,
    )


def test_an_event_that_cannot_be_folded_is_named(incident, tmp_path):
    pod = next(entry for entry in incident.find(Pod) if entry.event.node)

    def spoil(record):
        body = record.body.replace(pod.event.shape.encode(), b"unseen")
        return structs.replace(record, body=body) if record.seq == pod.seq else record

    path = write_log(tmp_path / "forged.db", incident.entries, edit=spoil)
    assert problem_of(path) == ("fold", pod.seq)


def test_a_checkpoint_must_equal_the_fold(incident, tmp_path):
    with LogReader(incident.path) as log:
        seq = log.checkpoints()[0].seq
        state = state_at(log, seq)
    state.ledger.growth.of(group("spot")).promises.clear()
    path = write_log(tmp_path / "forged.db", incident.entries, [(seq, dump_state(state))])
    assert problem_of(path) == ("checkpoint", seq)


def test_of_a_changed_event_and_a_broken_invariant_the_earlier_is_named(incident, tmp_path):
    changes, check, seq = write_without_intent(incident)
    for changed, expected in ((seq + 9, (check, seq)), (seq - 9, ("chain", seq - 9))):
        path = incident.forged(tmp_path / f"{changed}.db", changes)
        with tampering(path) as db:
            db.execute("UPDATE events SET body = x'7b7d20' WHERE seq = ?", (changed,))
        assert problem_of(path) == expected
