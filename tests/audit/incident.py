"""One log for the tests of audit, left by the real controller. Every name in it holds `secret`.

The spot group is out of stock, so the shop's pods wait and then get on-demand nodes. One pod fits
nowhere. Later the base group rolls out, the shop shrinks, and its nodes are removed.
"""

import asyncio
from dataclasses import replace
from datetime import timedelta

import pytest

from controller.kube.resources import CONFIG_MAPS
from controller.model.events.promises import NodeArrived
from controller.model.events.removal import MachineRemoved
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.facts.pods import Shape
from controller.runtime.records import to_entry, to_records
from controller.simulation.provider import BootFault
from controller.simulation.virtual_time import run_in_virtual_time
from controller.state.state import State
from store.drivers import InlineDriver
from store.reader import LogReader
from store.records import Checkpoint
from store.retention import RetentionPolicy
from store.writer import LogWriter
from tests.simulator.autoscaler import Autoscaler
from tests.simulator.embedded import embedded_cluster
from tests.world import minutes

STOCK_OUT = "No secret capacity \x1b[2J\u202e[bold]left"
PRIORITIES = "20: ['.*t-sp[o]t$']\n10: ['demand']"
LARGE_RACK = {"key": "secret.example/rack", "operator": "Gt", "values": ["9"]}
TERMS = {"nodeSelectorTerms": [{"matchExpressions": [LARGE_RACK]}]}
ON_LARGE_RACKS = {
    "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": TERMS}}
}


async def _set_the_stage(world):
    rack = LARGE_RACK["key"]
    await world.add_group("secret-base", replicas=1, minimum=1, labels={rack: "2"})
    await world.add_group("secret-spot", labels={rack: "10"}, zone="secret-zone")
    await world.add_group(
        "secret-demand", labels={rack: "11"}, boot_taints=["secretboot:NoSchedule"]
    )
    await world.break_group("secret-spot", BootFault.NEVER_BOOTS, STOCK_OUT)
    name = {"name": "cluster-autoscaler-priority-expander", "namespace": "kube-system"}
    await world.workload.create(CONFIG_MAPS, {"metadata": name, "data": {"priorities": PRIORITIES}})


async def _play(path):
    async with embedded_cluster() as world:
        await _set_the_stage(world)
        autoscaler = Autoscaler(world, path)
        await autoscaler.start(
            expander="priority",
            max_node_provision_time="5m",
            startup_taint_prefix=["secretb"],
            node_group_auto_discovery=["clusterapi:namespace=default"],
            kubeconfig="/secret/kubeconfig",
            observation_retention="0",
            decision_retention="0",
        )
        await autoscaler.run_for(minutes(1))
        await world.add_pod("secret-giant", cpu="64", labels={"secret-team": "secret-value"})
        await world.add_workload("secret-shop", replicas=2, cpu="3", spec=ON_LARGE_RACKS)
        await autoscaler.until(ScaleUpDecided)
        await autoscaler.run_for(minutes(1))
        await autoscaler.controller.journal.checkpoint()
        await autoscaler.until(NodeArrived, 2)
        await autoscaler.run_for(minutes(2))
        await world.start_rollout("secret-base")
        await autoscaler.run_for(minutes(4))
        await world.scale_workload("secret-shop", 0)
        await autoscaler.until(MachineRemoved, 4)
        await autoscaler.run_for(minutes(1))
        await autoscaler.controller.journal.checkpoint()
        await autoscaler.kill()


class Incident:
    def __init__(self, path):
        self.path = path
        with LogReader(path) as log:
            self.entries = [*map(to_entry, log.read())]

    def find(self, kind, **fields):
        """The entries of a type whose events have these values."""
        return [
            entry
            for entry in self.entries
            if isinstance(entry.event, kind)
            and all(getattr(entry.event, name) == value for name, value in fields.items())
        ]

    def first(self, kind, **fields):
        return self.find(kind, **fields)[0]

    def forged(self, path, changes):
        """A log with sound chains in which some events, by number, are others."""
        return write_log(
            path, [replace(e, event=changes.get(e.seq, e.event)) for e in self.entries]
        )

    def without_observations(self, path):
        """A copy from which retention has dropped every observation that it may."""

        async def retain():
            async with LogWriter(path, driver=InlineDriver()) as log:
                policy = RetentionPolicy(timedelta(seconds=1), timedelta(0), 0)
                assert await log.retain(policy, log.head.time + timedelta(days=1))

        path.write_bytes(self.path.read_bytes())
        asyncio.run(retain())
        return path


def write_log(path, entries, checkpoints=(), edit=lambda record: record):
    """`checkpoints` are pairs of a position and a body."""

    async def write():
        state, records = State(), []
        for entry in entries:
            records += to_records([entry], state.view, "test")
            if isinstance(entry.event, Shape):
                state.apply(entry)
        async with LogWriter(path, driver=InlineDriver()) as log:
            await log.append([*map(edit, records)])
            for seq, body in checkpoints:
                await log.save_checkpoint(Checkpoint(seq, entries[seq - 1].time, body))

    asyncio.run(write())
    return path


def group(name):
    return f"MachineDeployment/default/secret-{name}"


def flag(time):
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


@pytest.fixture(scope="session")
def incident(tmp_path_factory):
    path = tmp_path_factory.mktemp("incident") / "capstan.db"
    run_in_virtual_time(_play(path))
    return Incident(path)
