"""The model fails the two obvious ways to remove a Machine just where the real controllers do."""

import asyncio

import pytest

from tests.simulation.removal_situations import (
    SITUATIONS,
    Outcome,
    delete_and_decrement,
    mark_and_decrement,
    prepare,
)
from tests.simulator.embedded import embedded_cluster

pytestmark = pytest.mark.virtual_time

OK = Outcome()
VICTIM_STAYS = Outcome(victim_gone=False)
WRONG_ONE_GOES = Outcome(victim_gone=False, others_gone=1)
VICTIM_IS_REPLACED = Outcome(created=1)
A_SECOND_GOES = Outcome(others_gone=1, created=1)

# As measured on Cluster API 1.13.4: first marking the victim, then deleting it.
MEASURED = {
    "steady": (OK, OK),
    "leftover-mark": (WRONG_ONE_GOES, OK),
    "another-deleting": (VICTIM_STAYS, OK),
    "stuck-rollout-old": (OK, OK),
    "stuck-rollout-new": (WRONG_ONE_GOES, A_SECOND_GOES),
    "slow-drain-old": (VICTIM_STAYS, OK),
    "slow-drain-new": (VICTIM_STAYS, VICTIM_IS_REPLACED),
    "on-delete-old": (OK, OK),
    "on-delete-new": (WRONG_ONE_GOES, A_SECOND_GOES),
    "on-delete-middle": (WRONG_ONE_GOES, A_SECOND_GOES),
    "in-place-old": (Outcome(victim_gone=False, updates_started=("victim",)), OK),
    "in-place-updating": (
        Outcome(victim_gone=False, updates_started=("other",)),
        # Only the replacement was measured. The two updates follow from the lower floor.
        Outcome(created=1, updates_started=("other", "other")),
    ),
    "overloaded": (WRONG_ONE_GOES, A_SECOND_GOES),
}


@pytest.mark.parametrize("situation", SITUATIONS)
@pytest.mark.parametrize("method", [mark_and_decrement, delete_and_decrement])
async def test_a_naive_removal_ends_as_measured(situation, method):
    async with embedded_cluster(seed=1) as cluster:
        trial = await prepare(cluster, SITUATIONS[situation])

        await method(cluster, trial.victim)
        await asyncio.sleep(900)

        assert await trial.outcome() == MEASURED[situation][method is delete_and_decrement]


@pytest.mark.parametrize("situation", SITUATIONS)
async def test_left_alone_a_situation_stays_as_it_is(cluster, situation):
    trial = await prepare(cluster, SITUATIONS[situation])

    await asyncio.sleep(3600)

    assert await trial.outcome() == VICTIM_STAYS
