"""Two groups that undercut each other in turn, so that the nodes are replaced again and again.

Each pod needs a node of its own, so the right number of Machines is always known.
"""

from collections import Counter

from controller.simulation.documents import dig, is_deleting
from tests.acting.removal.rig import traces
from tests.faults.ordeal import Witness, judge_log
from tests.planning.disruption.consolidation.fleets import PRICE, priced
from tests.testbed.waiting import eventually

PODS = 2
CONSOLIDATING = "--consolidate", "--consolidation-cooldown=0s", "--consolidation-budget=100%"


class CapacityWitness(Witness):
    """Also notes the fewest Machines that had a node and were not being deleted."""

    def __init__(self, api):
        super().__init__(api)
        self.fewest = PODS
        self._working = set()

    def see(self, machine):
        super().see(machine)
        name = machine["metadata"]["name"]
        if dig(machine, "status.nodeRef") and not is_deleting(machine):
            self._working.add(name)
        elif name in self._working:
            self._working.remove(name)
            self.fewest = min(self.fewest, len(self._working))


class PriceWar:
    def __init__(self, cluster, capstan, witness):
        self.cluster = cluster
        self.rounds = 0
        self._capstan = capstan
        self._witness = witness
        self._cheap, self._dear = "blue", "green"

    async def prepare(self):
        nodes = await self.cluster.add_group(self._cheap, replicas=PODS, **priced(1))
        await self.cluster.add_group(self._dear, **priced(2))
        await self.cluster.add_workload("web", on=nodes, cpu="3")
        await eventually(self.is_at_rest, "the pods to run")

    async def undercut(self):
        """Only from rest."""
        self.rounds += 1
        self._cheap, self._dear = self._dear, self._cheap
        for group, price in ((self._dear, "2"), (self._cheap, "1")):
            await self.cluster.annotate(self.cluster.groups[group].resource, group, PRICE, price)

    async def is_at_rest(self) -> bool:
        cluster = self.cluster
        for group, wanted in ((self._cheap, PODS), (self._dear, 0)):
            if not wanted == len(await cluster.machines(group)) == await cluster.replicas(group):
                return False
        is_clean = all(PRICE in each for each in await traces(cluster))
        return is_clean and len(await cluster.running_pods()) == PODS

    async def judge(self, store) -> Counter:
        remaining = set(await self.cluster.machine_names(self._cheap))
        counts = await judge_log(store, self._capstan.processes, self._witness, remaining)
        assert self._witness.fewest == PODS, "a node went before its replacement was there"
        # A removal that is called off ends its replacement, whose spare nodes may then go.
        in_vain = len(self._witness.seen) - PODS * (1 + self.rounds)
        assert 0 <= in_vain <= PODS * counts["RemovalAbandoned"], "a node was bought in vain"
        return counts + Counter(replaced=PODS * self.rounds)
