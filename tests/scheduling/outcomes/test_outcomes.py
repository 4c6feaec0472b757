"""Small clusters run to rest: pods run, nothing is bought in vain, and every drain ends."""

import os
from collections import Counter
from types import SimpleNamespace

import pytest

from controller.simulation.reconciling import running
from tests.scheduling.outcomes.cases import CASES
from tests.scheduling.outcomes.generator import generate
from tests.scheduling.outcomes.island import Island
from tests.scheduling.outcomes.run import Run
from tests.scheduling.outcomes.witness import Witness
from tests.simulator.autoscaler import Autoscaler
from tests.testbed.process import flags
from tests.testbed.waiting import eventually

AT_ONCE = 10
"""The work of the API server grows with its square."""


def batches():
    if not (asked := os.environ.get("CAPSTAN_TEST_OUTCOME_SEEDS")):
        return [pytest.param([*CASES, *map(generate, range(1, 4))], id="cases")]
    first, _, last = asked.partition("-")
    seeds = range(int(first), int(last or first) + 1)
    parts = (seeds[start : start + AT_ONCE] for start in range(0, len(seeds), AT_ONCE))
    return [pytest.param([*map(generate, part)], id=f"{part[0]}-{part[-1]}") for part in parts]


async def check(cluster, designs, start_capstan):
    witness = Witness(cluster)
    islands = [Island(design, cluster, witness) for design in designs]
    async with running(witness):
        await Run(cluster, witness, start_capstan).play()

    faulty = [island for island in islands if island.faults]
    for island in faulty:
        print(island.design, *island.diary[:300], *island.faults[:3], "", sep="\n")
    notes = [note.partition(": ")[2] for island in islands for note in island.diary]
    bought = sum((island.bought for island in islands), Counter()).total()
    print(f"{len(islands)} clusters: {bought} nodes bought, {notes.count('Machine gone')} removed")
    assert not faulty, "\n".join(f"{island.name}: {island.faults[0]}" for island in faulty)


@pytest.mark.parametrize("designs", batches())
async def test_with_the_real_scheduler(control_plane, real_cluster, capstan, designs):
    def start(**settings):
        return capstan.run(*flags(kubeconfig=control_plane.kubeconfig, **settings))

    await check(real_cluster, designs, start)


@pytest.mark.virtual_time
@pytest.mark.parametrize("designs", batches())
async def test_with_our_model_of_it(world, tmp_path, designs):
    """Its filters are the planner's own, but it tries many more seeds in the same time."""
    autoscaler = Autoscaler(world, tmp_path / "capstan.db")

    def start(**settings):
        autoscaler.launch(**settings)
        return SimpleNamespace(until=eventually, terminate=autoscaler.kill)

    try:
        await check(world, designs, start)
    finally:
        await autoscaler.kill()
