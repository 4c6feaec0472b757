"""Demand that rises and falls on the real control plane, and the judgement of what came of it.

Each pod needs a node of its own, so the right number of Machines is always known. Two more nodes
are in use throughout. One is the oldest and one is marked for deletion, so Cluster API would take
them first if replicas were ever lowered carelessly.
"""

import json
from collections import Counter
from random import Random

import msgspec

from controller.kube import reflector
from controller.kube.api import Query
from controller.model.events.removal import RemovalDecided
from controller.runtime.records import to_entry
from controller.simulation.documents import is_deleting, name_of
from controller.simulation.kinds import MACHINES
from store.reader import LogReader
from tests.acting.removal.rig import traces
from tests.audit.replaying import check_replays
from tests.testbed.waiting import eventually

GROUP = "workers"
KEEPERS = 2
FLAGS = (
    "--logging-format=json",
    "-v=5",
    "--scan-interval=200ms",
    "--scale-down-unneeded-time=0s",
    "--scale-down-delay-after-add=0s",
    "--scale-down-delay-after-delete=0s",
    "--scale-down-delay-after-failure=1s",
    "--unremovable-node-recheck-timeout=1s",
    "--node-delete-delay-after-taint=100ms",
    "--kube-client-qps=200",
    "--kube-client-burst=200",
)


def reported(process) -> list[dict]:
    """The events that a process has said are committed. A kill may cut its last line short."""
    lines = process.output.split("\n")[:-1]
    return [row for line in lines if line.startswith("{") and "seq" in (row := json.loads(line))]


def count_of(process, event: str) -> int:
    return process.output.count(f'"event": "{event}"')


class Witness:
    """Notes every Machine that ever exists, through a watch of its own."""

    def __init__(self, api):
        self._api = api
        self.seen: set[str] = set()

    async def run(self):
        async for notice in reflector.list_and_watch(self._api, Query(MACHINES), Random(0)):
            match notice:
                case reflector.Page(items):
                    for raw in items:
                        self.see(msgspec.json.decode(raw))
                case reflector.Changed(raw) | reflector.Deleted(raw):
                    self.see(msgspec.json.decode(raw))

    def see(self, machine):
        self.seen.add(name_of(machine))


class Ordeal:
    def __init__(self, cluster, capstan, witness):
        self.cluster = cluster
        self.demand = 0
        self._capstan = capstan
        self._witness = witness
        self._due = KEEPERS
        """How many Machines should have been created so far."""
        self._pods_before: set[tuple[str, str]] = set()

    async def prepare(self):
        self._keepers = await self.cluster.add_group(GROUP, replicas=KEEPERS, maximum=20)
        await self.cluster.add_workload("keeper", on=self._keepers, cpu="3")
        await self.cluster.mark(self._keepers[-1])
        await self.cluster.add_workload("wave", replicas=0, cpu="3")

    async def ask_for(self, pods: int):
        """Only from rest, or the right number of Machines would depend on timing."""
        self._pods_before = await self._placements()
        self._due += max(pods - self.demand, 0)
        self.demand = pods
        await self.cluster.scale_workload("wave", pods)

    async def is_at_rest(self) -> bool:
        machines, wanted = await self.cluster.machines(GROUP), KEEPERS + self.demand
        if len(machines) != wanted or any(map(is_deleting, machines)):
            return False
        placements = await self._placements()
        if len(placements) != wanted or await self.cluster.replicas(GROUP) != wanted:
            return False
        smaller, larger = sorted((placements, self._pods_before), key=len)
        assert smaller <= larger, "a pod lost its node"
        return not await traces(self.cluster)

    async def _placements(self):
        pods = await self.cluster.running_pods()
        return {(pod["metadata"]["uid"], pod["spec"]["nodeName"]) for pod in pods}

    async def judge(self, store, *, replays=True) -> Counter:
        remaining = set(await self.cluster.machine_names(GROUP))
        processes = self._capstan.processes
        counts = await judge_log(store, processes, self._witness, remaining, replays=replays)
        assert set(self._keepers) <= remaining
        assert len(self._witness.seen) == self._due, "demand was not met exactly once"
        return counts + Counter(added=self._due - KEEPERS, removed=self._due - len(remaining))


async def judge_log(store, processes, witness, remaining, *, replays=True) -> Counter:
    """With no process running. Returns how many events of each type the log holds."""
    if replays:
        check_replays(store)
    with LogReader(store) as log:
        events = {record.seq: to_entry(record).event for record in log.read()}
    claims = [row for process in processes for row in reported(process)]
    assert claims
    for row in claims:
        event = events.get(row["seq"])
        assert event, f"committed, but missing: {row}"
        assert (type(event).__name__, event.describe()) == (row["event"], row["msg"])
    for process in processes:
        assert "Traceback" not in process.output

    await eventually(lambda: remaining <= witness.seen, "the witness to catch up")
    removals = [event for event in events.values() if isinstance(event, RemovalDecided)]
    chosen = {victim.node for removal in removals for victim in removal.victims}
    assert witness.seen - remaining <= chosen, "a Machine went that was not chosen"
    return Counter(type(each).__name__ for each in events.values()) + Counter(reported=len(claims))
