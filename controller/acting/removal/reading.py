"""One live look at the group of a removal, and the checks that each step makes on it."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from controller.acting.live import GroupObjects, Live, read, read_group_objects
from controller.acting.removal.run import Halt, RemovalRun, Spare
from controller.acting.retry import NotYet
from controller.kube.api import Json
from controller.model.events.removal import Victim
from controller.model.facts.groups import Cluster
from controller.model.facts.machines import Machine
from controller.model.names import OUR_PAUSE
from controller.model.reasons.disruption import ObjectUnreadable, PausedObject
from controller.model.reasons.limits import ClusterMissing, TopologyOwnsReplicas
from controller.model.reasons.promises import GroupVanished, Superseded
from controller.model.reasons.removal import (
    DeletedBySomeoneElse,
    MarkedBySomeoneElse,
    SplitNeedsNewerClusterApi,
    VictimChanged,
)
from controller.observing.malformed import Malformed
from controller.planning.limits.floor import floor_breach, loose_ranking
from controller.planning.limits.group_blockers import pause_of
from controller.planning.snapshot import paused_rollout
from controller.planning.snapshot.clock import PassClock
from controller.planning.snapshot.node_group import current_set, is_split

T = TypeVar("T")

READING_KEEPS_SECONDS = 0.5


def decoded(decode: Callable[[Json], T], live: Live) -> T:
    try:
        return decode(live.document)
    except Malformed as error:
        raise Halt(ObjectUnreadable(str(live.ref), str(error))) from None


async def read_group(run: RemovalRun) -> "GroupReading":
    recent, run.recent_reading = run.recent_reading, None
    if recent and asyncio.get_running_loop().time() - recent.taken_at < READING_KEEPS_SECONDS:
        return recent
    api, cluster_api = run.context.management, run.context.cluster_api
    removal = run.removal
    objects = await read_group_objects(api, cluster_api, removal.group, removal.cluster)
    if objects.group is None or objects.group.uid != removal.intent.group_uid:
        raise Halt(GroupVanished())
    cluster = await read(api, cluster_api.cluster_ref(removal.cluster))
    if cluster is None:
        raise Halt(ClusterMissing(removal.cluster))
    return GroupReading(run, objects, objects.group, decoded(cluster_api.cluster, cluster))


class GroupReading:
    def __init__(
        self, run: RemovalRun, objects: GroupObjects, live_group: Live, cluster: Cluster
    ) -> None:
        decoders = run.context.cluster_api
        self._run = run
        self._cluster = cluster
        self.taken_at = asyncio.get_running_loop().time()
        self.objects = objects
        self.live_group = live_group
        self.group = decoded(decoders.group, live_group)
        self.status = decoded(decoders.reconcile_status, live_group)
        self.sets = {each.key: decoded(decoders.machine_set, each) for each in objects.sets}
        self.machines = {each.key: decoded(decoders.machine, each) for each in objects.machines}
        self.live = {each.key: each for each in (*objects.sets, *objects.machines)}
        clock = PassClock(run.context.journal.now())
        self.current_set = current_set(self.group, tuple(self.sets.values()), clock)
        owners = {machine.owner for machine in self.machines.values()}
        self.is_split = is_split(self.group, self.sets.values(), self.current_set, owners)

    @property
    def needs_pause(self) -> bool:
        """Once we have paused it, the MachineDeployment passes no decrement on, split or not."""
        return self.is_split or self.group.pause == OUR_PAUSE

    def machine_of(self, victim: Victim) -> Machine:
        machine = self.machines.get(victim.machine)
        if machine is None or machine.uid != victim.uid:
            raise Spare(victim, VictimChanged("the Machine has left the group"))
        return machine

    def untouched(self, victim: Victim) -> Machine:
        """The victim's Machine, if it is still the one that the decision saw."""
        machine = self.machine_of(victim)
        if machine.deleting:
            raise Spare(victim, DeletedBySomeoneElse())
        if machine.paused:
            raise Spare(victim, PausedObject(f"Machine/{machine.key}"))
        if machine.node not in ("", victim.node):
            raise Spare(victim, VictimChanged(f"the Machine has got node {machine.node}"))
        if machine.updating and machine.key not in self._run.removal.updating:
            raise Spare(victim, VictimChanged("an in-place update of the Machine has begun"))
        return machine

    def verify(self) -> None:
        """Raises unless the decrement that the removal leads to would be right at this moment."""
        self._verify_writable()
        removal, group = self._run.removal, self.group
        # Before the claim, another decision of ours may have written and not logged it yet.
        if removal.claimed and group.replicas != removal.replicas:
            raise Halt(Superseded(group.replicas, group.replicas_manager))
        if self.is_split and not self.status.reports_conditions:
            raise Halt(SplitNeedsNewerClusterApi())
        if removal.intent.replace:
            return
        sets = self.sets.values()
        if blocker := paused_rollout.shrink_blocker(group, sets) or loose_ranking(sets):
            raise Halt(blocker)
        victims = [self._as_chosen(self.machine_of(victim)) for victim in removal.victims]
        chosen = {victim.key for victim in victims}
        staying = [m for m in self.machines.values() if not m.deleting and m.key not in chosen]
        if breach := floor_breach(
            group,
            replicas=group.replicas,
            rolling=self.is_split and not group.on_delete,
            current_set=self.current_set.key if self.current_set else "",
            staying=staying,
            victims=victims,
            vacancies=removal.intent.vacancies,
        ):
            raise Halt(breach)
        self._verify_no_other_mark(staying)
        if self._run.is_pool and removal.intent.vacancies and not self.live_group.has_acted:
            # The provider fills a pool's slots by itself, and only Cluster API tells us so.
            raise NotYet(f"Cluster API to report on the replicas of {group.key}")

    def _as_chosen(self, machine: Machine) -> Machine:
        """Our own deletion makes a Machine unavailable, which is not what the floor asks about."""
        was_available = machine.key in self._run.removal.available
        return replace(machine, available=was_available) if machine.deleting else machine

    def _verify_writable(self) -> None:
        group, cluster = self.group, self._cluster
        if blocker := group.excluded or pause_of(group, cluster):
            raise Halt(blocker)
        if group.topology_entry in cluster.fixed_replicas:
            raise Halt(TopologyOwnsReplicas(cluster.key, group.topology_entry))
        owners = {self.machine_of(victim).owner for victim in self._run.removal.victims}
        for found in self.sets.values():
            if found.paused and (found.key in owners or self._run.removal.intent.vacancies):
                raise Halt(PausedObject(found.key))

    def _verify_no_other_mark(self, staying: list[Machine]) -> None:
        """Only a deleting victim outranks a mark, and neither a pool nor a slot has one."""
        if self._run.is_pool:
            others = staying
        elif self._run.removal.intent.vacancies and (home := self.set_with_slot()):
            others = [machine for machine in staying if machine.owner == home]
        else:
            return
        for machine in others:
            if machine.marked and not machine.marked_by_us:
                raise NotYet("a mark to go", MarkedBySomeoneElse(machine.key))

    def set_with_slot(self) -> str:
        """The newest set that asks for more Machines than it has, victims included."""
        chosen = {victim.machine for victim in self._run.removal.victims}
        owners = [m.owner for m in self.machines.values() if not m.deleting or m.key in chosen]
        short = [each for each in self.sets.values() if each.replicas > owners.count(each.key)]
        return max(short, key=lambda each: each.ordinal).key if short else ""
