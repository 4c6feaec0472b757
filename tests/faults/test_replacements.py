"""The real faults again, while nodes are being replaced by cheaper ones."""

import asyncio
import os
from collections import Counter

import pytest

from controller.simulation.reconciling import running
from tests.faults.ordeal import count_of, reported
from tests.faults.price_war import CONSOLIDATING, CapacityWitness, PriceWar
from tests.faults.test_real_faults import (
    FREED,
    FULL,
    LONG_LEASE,
    a_random_moment,
    at_once_when,
    finish,
    proxy,
    rng,
    run,
    until_logged,
    via,
)
from tests.testbed.volume import Volume

__all__ = ["proxy", "rng", "run", "via"]

LONGER = pytest.mark.skipif("CAPSTAN_TEST_CUTS" not in os.environ, reason="Set CAPSTAN_TEST_CUTS.")


@pytest.fixture
async def war(real_cluster, capstan):
    witness = CapacityWitness(real_cluster.management)
    async with running(witness):
        war = PriceWar(real_cluster, capstan, witness)
        await war.prepare()
        yield war


async def amid_a_replacement(war, process, rng):
    """While its new nodes are on their way, or at one of the first steps of a removal."""
    await process.until(war.is_at_rest)
    event = rng.choice(["ReplacementDecided", "RemovalStepTaken", "RemovalStepTaken"])
    goal = count_of(process, event) + (1 if event == "ReplacementDecided" else rng.randint(1, 6))
    await war.undercut()
    await at_once_when(lambda: count_of(process, event) >= goal)


async def test_kill_9_at_random_moments(war, capstan, run, rng):
    last_events = Counter()
    for _ in range(int(os.environ.get("CAPSTAN_TEST_KILLS", "2"))):
        process = run(*CONSOLIDATING, "--leader-elect=false")
        if await war.is_at_rest():
            await war.undercut()
        await a_random_moment(process, rng)
        assert process.running
        process.kill()
        last_events.update(row["event"] for row in reported(process)[-1:])
    print("Killed after:", dict(last_events))

    counts = await finish(run(*CONSOLIDATING, "--leader-elect=false"), war, capstan.store)
    assert counts["ReplacementDecided"] >= war.rounds > 0


@LONGER
async def test_a_proxy_stalls_and_cuts_connections(war, capstan, proxy, via, run, rng):
    process = run(via, *CONSOLIDATING, *LONG_LEASE)
    await until_logged(process, "ViewSynced")
    for _ in range(int(os.environ["CAPSTAN_TEST_CUTS"])):
        await amid_a_replacement(war, process, rng)
        rng.choice([proxy.stall, proxy.stall_replies])()
        await asyncio.sleep(rng.uniform(0.1, 1))
        proxy.cut()
        proxy.resume()

    assert (await finish(process, war, capstan.store))["ControllerStarted"] == 1


async def until_a_write_fails(war, process, times):
    """SQLite uses its write-ahead log again, so a full volume may carry whole replacements."""

    async def has_failed():
        if await war.is_at_rest():
            await war.undercut()
        return process.output.count(FULL) == times

    await process.until(has_failed, seconds=600)


@LONGER
async def test_the_volume_fills_up_and_is_freed(war, capstan, run, rng, tmp_path):
    async with Volume(tmp_path / "volume") as volume:
        capstan.launcher = volume.launcher
        process = run(f"--store={volume.mount_point / 'capstan.db'}", *CONSOLIDATING, *LONG_LEASE)
        await until_logged(process, "ViewSynced")
        for times in range(1, int(os.environ["CAPSTAN_TEST_CUTS"]) + 1):
            await amid_a_replacement(war, process, rng)
            volume.fill()
            await until_a_write_fails(war, process, times)
            volume.free()
            await at_once_when(lambda times=times: process.output.count(FREED) == times)
        await process.until(war.is_at_rest)
        process.kill()
        volume.copy_to(tmp_path / "copy")

    counts = await war.judge(tmp_path / "copy" / "capstan.db")
    print(dict(counts))
    assert counts["ControllerStarted"] == 1
