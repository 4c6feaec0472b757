"""The protocol in the situations in which marking, or deleting at once, takes the wrong Machine."""

import asyncio
import os

import pytest

from controller.acting.removal import reading
from controller.model.events.removal import RemovalAbandoned, RemovalOutcome, RemovalStepTaken
from controller.model.events.scale_up import ReplicasWritten
from controller.model.reasons.limits import BelowFloor, RolloutWouldSpendSlack
from tests.acting.removal.rig import NO_CHOOSING, order_removal, our_writes, resizes, rigged, traces
from tests.simulation.removal_situations import GROUP, SITUATIONS, Outcome, prepare
from tests.world import minutes

pytestmark = pytest.mark.virtual_time

REFUSED = {"stuck-rollout-new": BelowFloor, "in-place-updating": RolloutWouldSpendSlack}
POSSIBLE = [name for name in SITUATIONS if name not in REFUSED]
EVERY_CRASH = bool(os.environ.get("CAPSTAN_TEST_EVERY_CRASH"))
STRIDE = 7


@pytest.mark.parametrize("situation", POSSIBLE)
async def test_exactly_the_victim_goes(tmp_path, situation):
    async with rigged(tmp_path) as (world, autoscaler):
        trial = await prepare(world, SITUATIONS[situation])
        await autoscaler.start(**NO_CHOOSING)
        await order_removal(autoscaler, trial.victim)
        await autoscaler.run_for(minutes(5))

        assert await trial.outcome() == Outcome()
        assert resizes(world) == [(4, 3)]
        assert await traces(world) == []
        assert autoscaler.events(RemovalStepTaken)[-1].next_step is None


@pytest.mark.parametrize("situation", REFUSED)
async def test_the_floor_refuses_an_unavailable_victim_before_any_write(tmp_path, situation):
    async with rigged(tmp_path) as (world, autoscaler):
        trial = await prepare(world, SITUATIONS[situation])
        await autoscaler.start(**NO_CHOOSING)
        await order_removal(autoscaler, trial.victim)

        assert isinstance((await autoscaler.until(RemovalAbandoned)).reason, REFUSED[situation])
        assert our_writes(world) == []


@pytest.mark.parametrize(
    ("situation", "expected"),
    [
        # In both, the rollout then takes its next step: a new surge Machine, or the next update.
        ("stuck-rollout-new", Outcome(others_gone=1, created=1)),
        ("in-place-updating", Outcome(updates_started=("other",))),
    ],
)
async def test_without_the_floor_it_ends_as_on_the_real_controllers(
    tmp_path, monkeypatch, situation, expected
):
    monkeypatch.setattr(reading, "floor_breach", lambda *_, **__: None)
    async with rigged(tmp_path) as (world, autoscaler):
        trial = await prepare(world, SITUATIONS[situation])
        await autoscaler.start(**NO_CHOOSING)
        await order_removal(autoscaler, trial.victim)
        await autoscaler.run_for(minutes(5))

        assert await trial.outcome() == expected
        assert resizes(world) == [(4, 3)]


class Tripwire:
    """Goes off at the nth moment: after a write of the controller's, or after a logged outcome."""

    def __init__(self, autoscaler, nth):
        self.tripped = asyncio.Event()
        self._left = nth
        for kind in ("Node", "Machine", "MachineSet", "MachineDeployment", "MachinePool", "Pod"):
            autoscaler.management.after_write(self._written, kind=kind, times=None)
        autoscaler.subscribe(self._logged)

    def _tick(self):
        self._left -= 1
        if self._left == -1:
            self.tripped.set()
        return self._left == -1

    async def _written(self, _):
        if self._tick():
            await asyncio.Future()

    def _logged(self, entries):
        if any(isinstance(entry.event, RemovalOutcome | ReplicasWritten) for entry in entries):
            self._tick()


async def crash_at(folder, situation, moment, log, **options):
    """Returns False if the removal has fewer moments."""
    drain_by = options.pop("drain_by", "cluster-api")
    async with rigged(folder) as (world, autoscaler):
        trial = await prepare(world, SITUATIONS[situation], **options)
        await autoscaler.start(**NO_CHOOSING, drain_by=drain_by)
        tripwire = Tripwire(autoscaler, moment)
        await order_removal(autoscaler, trial.victim)
        try:
            await asyncio.wait_for(tripwire.tripped.wait(), 120)
        except TimeoutError:
            return False
        await autoscaler.kill()
        # Either Cluster API gets ahead of the restart, or it does not.
        await asyncio.sleep(10 * (moment % 2))
        await autoscaler.restart(lose_log=log == "lost")
        await autoscaler.run_for(minutes(4))

        where = f"{situation}, crash at moment {moment}, log {log}"
        outcome, lowered = await trial.outcome(), resizes(world, world.groups[GROUP].kind)
        assert await traces(world) == [], where
        assert not autoscaler.state.ledger.changes.cleanups, where
        if log == "kept" and situation not in REFUSED:
            assert (outcome, lowered) == (Outcome(), [(4, 3)]), where
        else:
            assert outcome.others_gone == 0, where
            assert lowered in ([], [(4, 3)]), where
            assert outcome.victim_gone or not lowered, where
        return True


async def crash_everywhere(folder, situation, log, offset, **options):
    moment, stride = (0, 1) if EVERY_CRASH else (offset % STRIDE, STRIDE)
    while await crash_at(folder, situation, moment, log, **options):
        moment += stride
    return moment


@pytest.mark.parametrize("log", ["kept", "lost"])
@pytest.mark.parametrize("situation", SITUATIONS)
async def test_a_crash_at_any_moment_costs_no_other_machine(tmp_path, situation, log):
    # Between them, the situations cover every moment even when each tries only a few.
    offset = 0 if situation in REFUSED else POSSIBLE.index(situation)
    moments = await crash_everywhere(tmp_path, situation, log, offset)
    assert moments >= (2 if situation in REFUSED else 18)


@pytest.mark.parametrize("log", ["kept", "lost"])
@pytest.mark.parametrize(
    ("offset", "options"),
    [(2, {"kind": "MachineSet"}), (3, {"kind": "MachinePool"}), (1, {"drain_by": "autoscaler"})],
    ids=["set", "pool", "own-drain"],
)
async def test_so_it_is_for_sets_pools_and_our_own_drain(tmp_path, offset, options, log):
    assert await crash_everywhere(tmp_path, "steady", log, offset, **options) >= 12
