"""Writes in the controller's name, and logs its intents by hand."""

from controller.kube.resources import NODES
from controller.model.event import Entry
from controller.model.events.lifecycle import ViewSynced
from controller.model.events.removal import RemovalDecided, Victim
from controller.model.events.scale_up import PendingPod, ScaleUpDecided
from controller.model.events.traces import SoftTaintsDecided
from controller.model.reasons.demand import BelowMinimum, NoRoomForPods
from controller.model.settings import Settings
from controller.simulation.documents import name_of
from controller.simulation.kinds import MACHINES
from tests.seeded.checker.capacity import is_pending
from tests.seeded.checker.checker import Checker
from tests.seeded.checker.effects import HOOKS, NODE_TRACES, SOFT_TAINT
from tests.seeded.checker.history import key_of, uid_of


class Impostor:
    """Stands where the controller would, with a group `a` of two Machines and at most three."""

    identity = "capstan-1"
    settings = Settings(leader_elect=False)

    def __init__(self, world, group, machines):
        self.world, self.group, self.machines = world, group, machines
        self.workload = self.management = world.management_server.client("capstan")
        self.checker = Checker(world)
        self._logged = 0
        self.checker.follow(self)
        self.log(ViewSynced())

    def subscribe(self, listener):
        self._listener = listener

    def log(self, event):
        self._logged += 1
        self._listener([Entry(self._logged, self.world.clock.now(), event)])
        return self._logged

    def decide_to_grow(self, before, after):
        group, deadline = self.group, self.world.clock.now()
        evidence = (), (), BelowMinimum(after), None, (), deadline, False
        self.log(ScaleUpDecided(key_of(group), uid_of(group), 1, before, after, *evidence))

    def decide_to_remove(self, machine):
        name = name_of(machine)
        victim = Victim(f"default/{name}", uid_of(machine), name, BelowMinimum(0))
        group = key_of(self.group), uid_of(self.group)
        self.log(RemovalDecided(*group, 2, (victim,), "cluster-api", dry_run=False))

    def findings(self, invariant):
        return [each.finding for each in self.checker.violations if each.invariant == invariant]

    async def buy_for_pending_pods(self):
        before, deadline = await self.world.replicas("a"), self.world.clock.now()
        waiting = filter(is_pending, self.checker.history.all("Pod"))
        pods = tuple(PendingPod(f"default/{name_of(pod)}", "", 1) for pod in waiting)
        evidence = (), pods, NoRoomForPods(), None, (), deadline, False
        group = key_of(self.group), uid_of(self.group)
        self.log(ScaleUpDecided(*group, 1, before, before + 1, *evidence))
        await self.resize(before + 1)

    async def take_back_a_slot(self):
        before, group = await self.world.replicas("a"), (key_of(self.group), uid_of(self.group))
        self.log(RemovalDecided(*group, before, (), "cluster-api", dry_run=False, vacancies=1))
        await self.resize(before - 1)

    async def soft_taint(self, node, *, is_decided=True):
        if is_decided:
            self.log(SoftTaintsDecided((node,), ()))
        taints = {"taints": [{"key": SOFT_TAINT, "effect": "PreferNoSchedule"}]}
        patch = {"metadata": {"annotations": {NODE_TRACES: SOFT_TAINT}}, "spec": taints}
        await self.workload.patch(self.world.ref(NODES, node), patch)

    async def resize(self, replicas, group="a"):
        await self.management.patch(self.world.group_ref(group), {"spec": {"replicas": replicas}})

    async def hook_and_delete(self, machine):
        ref = self.world.ref(MACHINES, name_of(machine))
        hooks = dict.fromkeys(HOOKS, "capstan")
        await self.management.patch(ref, {"metadata": {"annotations": hooks}})
        await self.management.delete(ref)
