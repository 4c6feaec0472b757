"""Everything that a fault can reach, and the moments at which it strikes."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from functools import partial

from controller.model.event import Outcome
from controller.model.events.faults import SetAside
from controller.model.events.promises import PromiseBroken
from controller.model.events.removal import RemovalDecided, RemovalStepTaken, Step
from controller.model.events.replacement import ReplacementDecided
from controller.model.events.scale_up import ScaleUpDecided
from controller.simulation import names
from controller.simulation.documents import dig, labels_of
from tests.seeded.checker.checker import REPORTS, Checker
from tests.seeded.checker.effects import traces_on
from tests.seeded.checker.history import now
from tests.seeded.replica import Replica

REMOVAL_CUES = (
    Step.FENCE,
    Step.CLAIM,
    Step.STEADY,
    Step.HOOK,
    Step.DELETE,
    Step.ACKNOWLEDGE,
    Step.LOWER_SETS,
    Step.LOWER_GROUP,
    Step.SETTLE,
    Step.RELEASE,
)


class World:
    def __init__(self, cluster, design, random, folder, tasks, story):
        self.cluster = cluster
        self.design = design
        self.random = random
        self.folder = folder
        self.checker = Checker(cluster)
        self.tally = self.checker.tally
        self.prices = dict(design.prices)
        self.replicas = []
        self.supervisors = []
        self.editing = asyncio.Lock()
        """An edit of a group takes several writes, and two at once would mix."""
        self._tasks = tasks
        self._story = story
        self._demand = dict.fromkeys(design.workloads, 0)
        self._is_shrinking = False
        self._moments = defaultdict(asyncio.Event)
        """By the step of a removal that begins; None stands for any intent, write or outcome,
        and ReplacementDecided for that."""
        for server in dict.fromkeys((cluster.management_server, cluster.workload_server)):
            server.subscribe(self._on_write)

    def start_replica(self, name):
        self.replicas.append(replica := Replica(self, name))
        replica.autoscaler.subscribe(partial(self._on_entries, name))
        self.supervisors.append(self._tasks.create_task(replica.supervise()))

    def start_standby(self):
        """Returns whether there is one. It has a log of its own, which ages while it waits."""
        if self.replicas[0].autoscaler.settings.leader_elect and len(self.replicas) == 1:
            self.start_replica("capstan/b")
        return len(self.replicas) > 1

    @property
    def leader(self):
        holders = [dig(lease, "spec.holderIdentity") for lease in self.checker.history.all("Lease")]
        leading = (each for each in self.replicas if each.autoscaler.identity in holders)
        return next(leading, self.replicas[0])

    @property
    def everyones_connections(self):
        return [connection for replica in self.replicas for connection in replica.connections]

    def any_group(self, kind=None):
        groups = [name for name, each in self.design.groups.items() if kind in (None, each["kind"])]
        return self.random.choice(groups) if groups else None

    def any_machine(self, *groups):
        """More often than not one that is being removed, if there is such a one."""
        history = self.checker.history
        machines = [m for m in history.all("Machine") if labels_of(m).get(names.GROUP) in groups]
        chosen = [m for m in machines if traces_on(m) or traces_on(history.node_of(m))]
        among = chosen if chosen and self.random.random() < 0.6 else machines
        return self.random.choice(among) if among else None

    async def shift_demand(self, *, upward, by=None):
        name = self.random.choice(list(self._demand))
        if not upward:
            name = max(self._demand, key=self._demand.get)
        present = self._demand[name]
        more = present + (by or self.random.randint(2, 4))
        wanted = more if upward else self.random.randint(0, present // 2)
        self._demand[name], self._is_shrinking = wanted, not upward
        await self.cluster.scale_workload(name, wanted)

    async def lasting(self, at_least=0):
        """The time for which a fault goes on."""
        seconds = self.random.choice((1, 10, 40, 150, 700)) * self.random.uniform(0.5, 1.5)
        await asyncio.sleep(at_least + seconds)

    def downtime_seconds(self):
        return self.random.choice((1, 1, 10, 10, 40, 400))

    async def cue(self, within):
        """Waits for a moment in the midst of an action, which chance alone would seldom hit."""
        random = self.random
        of_removal = self._is_shrinking and random.random() < 0.8
        start, most = (random.choice(REMOVAL_CUES), 3) if of_removal else (None, 6)
        if self.design.consolidates and random.random() < 0.6:
            # Either while the new nodes are on their way, or as the old ones go.
            start, most = random.choice((ReplacementDecided, random.choice(REMOVAL_CUES))), 6
        with suppress(TimeoutError):
            async with asyncio.timeout(within):
                await self._moments[start].wait()
                for _ in range(random.randrange(most) if random.random() < 0.5 else 0):
                    await self._moments[None].wait()

    def tell(self, source, what):
        self._story.append((now(), source, what))

    def _on_write(self, write):
        if write.ref.resource.kind in ("Lease", *REPORTS):
            return
        self.tell(write.client, write)
        self.tally["pods preempted"] += write.client == "kube-scheduler" and write.verb == "delete"
        if write.client.startswith("capstan"):
            self._signal()

    def _on_entries(self, name, entries):
        for entry in entries:
            self.tell(name, entry)
        for event in (entry.event for entry in entries):
            if isinstance(event, PromiseBroken):
                self.tally[f"promises broken: {event.cause.code}"] += 1
            if isinstance(event, RemovalDecided) and event.replace:
                self.tally["replacements at the minimum"] += 1
            if isinstance(event, SetAside):
                self.checker.report(9, [f"an error of its own: {event.describe()}"])
            elif isinstance(event, RemovalStepTaken):
                self._signal(event.next_step)
            elif isinstance(event, ReplacementDecided):
                self._signal(ReplacementDecided)
            elif isinstance(event, Outcome | ScaleUpDecided | RemovalDecided):
                self._signal()

    def _signal(self, step=None):
        for moment in (self._moments[None], self._moments[step]):
            moment.set()
            moment.clear()
