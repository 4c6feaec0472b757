"""`capstan run` as a process on the real control plane, while things break around it."""

import asyncio
import os
import signal
from collections import Counter
from contextlib import suppress
from functools import partial
from random import Random, SystemRandom

import pytest

from controller.simulation.reconciling import running
from tests.faults.ordeal import FLAGS, GROUP, KEEPERS, Ordeal, Witness, count_of, reported
from tests.testbed.proxy import Proxy
from tests.testbed.volume import Volume
from tests.testbed.waiting import PATIENCE_SECONDS

# A Lease that lapses begins a new term. These faults are to be met within one.
LONG_LEASE = ("--leader-elect-lease-duration=10m", "--leader-elect-renew-deadline=9m")
FULL = "Nothing is acted on until the log can be written"
FREED = "The log can be written again"


@pytest.fixture
async def ordeal(real_cluster, capstan):
    witness = Witness(real_cluster.management)
    async with running(witness):
        ordeal = Ordeal(real_cluster, capstan, witness)
        await ordeal.prepare()
        yield ordeal


@pytest.fixture
def run(capstan, control_plane):
    return lambda *flags: capstan.run(f"--kubeconfig={control_plane.kubeconfig}", *FLAGS, *flags)


@pytest.fixture
def rng():
    seed = SystemRandom().randrange(2**32)
    print(f"The faults are drawn from seed {seed}.")
    return Random(seed)


def has_logged(process, event, count):
    return count_of(process, event) >= count


async def until_logged(process, event, count=1):
    await process.until(partial(has_logged, process, event, count), f"{count} of {event}")


async def at_once_when(condition, seconds=PATIENCE_SECONDS):
    """`eventually` looks too seldom to catch a process between two steps."""
    async with asyncio.timeout(seconds):
        while True:
            if condition():
                return
            await asyncio.sleep(0.002)


async def finish(process, ordeal, store):
    await process.until(ordeal.is_at_rest)
    process.kill()
    counts = await ordeal.judge(store)
    print(dict(counts))
    return counts


async def a_random_moment(process, rng):
    """Time alone would seldom fall between two steps of a write, so events are counted too."""
    await process.until_output("Workload cluster")
    if rng.random() < 0.1:
        await asyncio.sleep(rng.uniform(0, 0.2))
        return
    await at_once_when(partial(has_logged, process, "ViewSynced", 1))
    goal = process.output.count("\n") + rng.randint(1, 40)
    with suppress(TimeoutError):
        await at_once_when(lambda: process.output.count("\n") >= goal, rng.uniform(0, 1.5))


async def test_kill_9_at_random_moments_while_scaling_both_ways(ordeal, capstan, run, rng):
    last_events = Counter()
    for _ in range(int(os.environ.get("CAPSTAN_TEST_KILLS", "4"))):
        process = run("--leader-elect=false")
        if await ordeal.is_at_rest():
            await ordeal.ask_for(rng.choice([pods for pods in range(4) if pods != ordeal.demand]))
        await a_random_moment(process, rng)
        assert process.running
        process.kill()
        last_events.update(row["event"] for row in reported(process)[-1:])
    print("Killed after:", dict(last_events))

    process = run("--leader-elect=false")
    await process.until(ordeal.is_at_rest)
    await ordeal.ask_for(0)
    counts = await finish(process, ordeal, capstan.store)
    assert counts["added"] == counts["removed"] > 0


async def test_the_api_server_restarts_and_etcd_is_compacted_in_mid_removal(
    ordeal, capstan, control_plane, run
):
    process = run(*LONG_LEASE)
    await ordeal.ask_for(2)
    await process.until(ordeal.is_at_rest)
    await ordeal.ask_for(0)
    await until_logged(process, "RemovalDecided")

    # Frozen, it cannot finish the removal first. After the compaction no watch can resume.
    process.send(signal.SIGSTOP)
    await ordeal.cluster.annotate(ordeal.cluster.groups[GROUP].resource, GROUP, "touched", "yes")
    await control_plane.etcd.compact()
    control_plane.stop_api_server()
    process.send(signal.SIGCONT)
    await until_logged(process, "ViewLost")
    await control_plane.start_api_server()

    await process.until(ordeal.is_at_rest)
    await ordeal.ask_for(1)
    counts = await finish(process, ordeal, capstan.store)
    assert (counts["added"], counts["removed"], counts["ControllerStarted"]) == (3, 2, 1)


@pytest.fixture
async def proxy(control_plane):
    async with Proxy(control_plane.port) as proxy:
        yield proxy


@pytest.fixture
def via(proxy, control_plane, tmp_path):
    user = {"token": control_plane.token}
    kubeconfig = control_plane.certificates.write_kubeconfig(tmp_path / "via", proxy.url, user)
    return f"--kubeconfig={kubeconfig}"


@pytest.fixture
async def proxied(via, ordeal, run):
    process = run(via, *LONG_LEASE)
    await until_logged(process, "ViewSynced")
    return process


async def test_a_proxy_stalls_and_cuts_connections(ordeal, capstan, proxy, proxied, rng):
    for _ in range(int(os.environ.get("CAPSTAN_TEST_CUTS", "2"))):
        await proxied.until(ordeal.is_at_rest)
        intent = "RemovalDecided" if ordeal.demand else "ScaleUpDecided"
        decided = count_of(proxied, intent)
        await ordeal.ask_for(0 if ordeal.demand else 2)
        await at_once_when(partial(has_logged, proxied, intent, decided + 1))
        await asyncio.sleep(rng.uniform(0, 0.4 if intent == "RemovalDecided" else 0.01))
        rng.choice([proxy.stall, proxy.stall_replies])()
        await asyncio.sleep(rng.uniform(0.1, 1))
        proxy.cut()
        proxy.resume()
    counts = await finish(proxied, ordeal, capstan.store)
    assert counts["removed"] >= 2


async def test_an_outage_that_outlasts_the_lease(ordeal, capstan, proxy, via, run):
    brief = "--leader-elect-renew-deadline=3s", "--leader-elect-retry-period=500ms"
    process = run(via, *brief)
    await until_logged(process, "ViewSynced")
    proxy.stall()
    await ordeal.ask_for(1)
    await process.until_output("until the Lease can be renewed")
    proxy.cut()
    proxy.resume()
    counts = await finish(process, ordeal, capstan.store)
    assert counts["added"] == 1


@pytest.mark.skipif(
    "CAPSTAN_TEST_CUTS" not in os.environ, reason="Waits out a silent watch: set CAPSTAN_TEST_CUTS."
)
async def test_connections_that_die_without_a_word_are_replaced(ordeal, capstan, proxy, proxied):
    proxy.forget()
    await ordeal.ask_for(2)
    await until_logged(proxied, "ViewLost")
    await finish(proxied, ordeal, capstan.store)


async def test_the_volume_fills_up_and_is_freed(ordeal, capstan, run, tmp_path):
    async with Volume(tmp_path / "volume") as volume:
        capstan.launcher = volume.launcher
        process = run(f"--store={volume.mount_point / 'capstan.db'}", *LONG_LEASE)
        await until_logged(process, "ViewSynced")

        volume.fill()
        await ordeal.ask_for(2)
        await process.until_output(FULL)
        await process.until(lambda: are_unschedulable(ordeal.cluster, 2))
        assert await ordeal.cluster.replicas(GROUP) == KEEPERS
        volume.free()
        await process.until(ordeal.is_at_rest)

        await process.until_output(FREED)
        await ordeal.ask_for(0)
        await until_logged(process, "RemovalStepTaken")
        volume.fill()
        await process.until(lambda: process.output.count(FULL) == 2, "the volume to be full again")
        volume.free()
        await process.until(ordeal.is_at_rest)
        process.kill()
        volume.copy_to(tmp_path / "copy")
    counts = await ordeal.judge(tmp_path / "copy" / "capstan.db")
    assert (counts["added"], counts["removed"], counts["ControllerStarted"]) == (2, 2, 1)


async def are_unschedulable(cluster, count):
    pods = await cluster.pending_pods()
    return len(pods) == count and all(pod["status"].get("conditions") for pod in pods)
