"""One group as the planner sees it: its size, its members and its open slots."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from functools import cached_property
from itertools import chain
from operator import attrgetter

from controller.model.events.groups import NodeShape
from controller.model.facts.devices import ResourceClaim, ResourceClaimTemplate
from controller.model.facts.groups import Group, InfraTemplate, Unreadable
from controller.model.facts.machines import Machine, MachineSet
from controller.model.facts.selectors import Amounts
from controller.model.names import GPU_RESOURCES
from controller.model.reasons.capacity import ScheduledMaximum, ScheduledMinimum
from controller.model.reasons.disruption import ObjectUnreadable
from controller.model.settings import Settings
from controller.planning.snapshot import schedule
from controller.planning.snapshot.clock import PassClock
from controller.planning.snapshot.members import Expectations, Member, MemberState, NodeFinder
from controller.state.devices import as_resources
from controller.state.growth import GroupRecord, Promise
from controller.state.state import State
from controller.state.view import View


@dataclass(frozen=True, slots=True)
class Slots:
    """Replicas that have no Machine."""

    open: int
    """Cluster API is free to create these now."""
    blocked: int
    """These wait until a deleting Machine, which still counts against replicas, is gone."""

    @property
    def total(self) -> int:
        return self.open + self.blocked


def declared_capacity(group: Group, view: View) -> Amounts:
    infrastructure = view.all(InfraTemplate).get(group.infrastructure)
    published = infrastructure.capacity if infrastructure else {}
    if group.declaration.pools:
        # A provider names its instances' GPUs as a device plug-in would.
        published = {name: each for name, each in published.items() if name not in GPU_RESOURCES}
    return {**published, **group.declaration.capacity}


def current_set(group: Group, sets: Sequence[MachineSet], clock: PassClock) -> MachineSet | None:
    """None between an edit of the template and the creation of its set."""
    forced = group.rollout_after
    outdated_before = forced if forced and clock.has_passed(forced) else None
    matching = [
        found
        for found in sets
        if found.revision == group.revision
        and not (outdated_before and found.created and found.created < outdated_before)
    ]
    return max(matching, key=lambda found: found.ordinal, default=None)


def is_split(
    group: Group, sets: Iterable[MachineSet], current: MachineSet | None, owners: Container[str]
) -> bool:
    """A set other than the current one has replicas, or is among the `owners` of Machines."""
    return group.kind == "MachineDeployment" and any(
        found is not current and (found.replicas or found.key in owners) for found in sets
    )


def _with_options(settings: Settings, group: Group) -> Settings:
    options = {item.name: getattr(group.options, item.name) for item in fields(group.options)}
    overrides = {name: value for name, value in options.items() if value is not None}
    return settings.model_copy(update=overrides) if overrides else settings


def _is_settled(member: Member) -> bool:
    is_sound = member.state is MemberState.USABLE and not member.waiting_for
    return is_sound and member.current and member.machine is not None


class NodeGroup:
    def __init__(
        self, group: Group, state: State, settings: Settings, clock: PassClock, nodes: NodeFinder
    ) -> None:
        self.key = group.key
        self.spec = group
        self.settings = _with_options(settings, group)
        self.record: GroupRecord = state.ledger.growth.of(group.key)
        self.sets = tuple(state.view.sets_by_group[group.key].values())
        self.removals = state.ledger.changes.removals_in(group.key)
        self.write_under_way = state.ledger.changes.writer(group.key)
        self._launch = state.ledger.changes.launches.get(group.key)
        self._view = state.view
        self._birth = state.ledger.growth.birth
        self.clock = clock
        self._nodes = nodes

    @property
    def replicas(self) -> int:
        """As they stand after our own writes, which the watch may not have shown yet."""
        if self._launch:
            return self._launch.intent.replicas_after
        if self.record.unseen_write:
            return self.record.unseen_write.replicas
        return self.spec.replicas

    @property
    def generation(self) -> int:
        return (self.record.unseen_write or self.spec).generation

    @property
    def target(self) -> int:
        """What replicas will be once the removals under way have lowered them."""
        return self.size - sum(removal.owed for removal in self.removals)

    @property
    def size(self) -> int:
        """What replicas would be if a dry run's decisions had been carried out."""
        pretended = sum(item.vacancies for item in self.record.promises if item.dry_run)
        return self.replicas + pretended

    @cached_property
    def scheduled_minimum(self) -> ScheduledMinimum | None:
        return schedule.scheduled_minimum(self.spec, self.record, self.clock)

    @cached_property
    def scheduled_maximum(self) -> ScheduledMaximum | None:
        return schedule.scheduled_maximum(self.spec, self.clock)

    @cached_property
    def minimum(self) -> int:
        """At present. No schedule takes this or the maximum outside the annotated bounds."""
        scheduled = self.scheduled_minimum and self.scheduled_minimum.entry.minimum
        return min(scheduled, self.spec.maximum) if scheduled else self.spec.minimum

    @cached_property
    def maximum(self) -> int:
        if self.scheduled_maximum is None:
            return self.spec.maximum
        return max(self.scheduled_maximum.entry.maximum or 0, self.minimum)

    @cached_property
    def current_set(self) -> MachineSet | None:
        return current_set(self.spec, self.sets, self.clock)

    @cached_property
    def members(self) -> tuple[Member, ...]:
        """Oldest first."""
        awaited = frozenset(key for promise in self.record.promises for key in promise.machines)
        declared, devices = self._declared_resources(), self._expected_devices()
        resources = self._extended_resources(declared, devices)
        former = tuple(name for name in resources if self.record.edited and name not in declared)
        learned = self.record.learned.shape.taints if self.record.learned else ()
        lasting = {taint.key for taint in learned}.difference(self.record.boot_taints)
        expected = Expectations(
            self.settings,
            resources=tuple(name for name in resources if name not in former),
            former_resources=former,
            devices={name: count for name, count in devices.items() if name in resources},
            labels=self._label_keys(),
            taints=frozenset(lasting.union(taint.key for taint in self.spec.declaration.taints)),
            boot_taints=self.record.boot_taints,
            awaited=awaited,
            birth=self._birth,
            clock=self.clock,
        )
        inputs = self.settings, expected.resources, self.spec, self.sets, self.current_set
        known, members = self._nodes.settled.get(self.key, (None, ()))
        if awaited or self._victim_uids or known != inputs:
            found = [*self._machines(expected)] or [*self._bare_instances(expected)]
            members = tuple(sorted(found, key=attrgetter("created", "key")))
            if not awaited and members and all(map(_is_settled, members)):
                self._nodes.settled[self.key] = inputs, members
        return members

    @cached_property
    def by_key(self) -> dict[str, Member]:
        return {member.key: member for member in self.members}

    def having(self, state: MemberState) -> list[Member]:
        return [member for member in self.members if member.state is state]

    def awaited_by(self, promise: Promise) -> list[Member]:
        return [self.by_key[key] for key in promise.machines if key in self.by_key]

    @cached_property
    def leaving(self) -> tuple[str, ...]:
        """The keys of the members that are on their way out."""
        return tuple(member.key for member in self.having(MemberState.LEAVING))

    @cached_property
    def is_split(self) -> bool:
        machines = self._view.machines_by_owner
        owners = {found.key for found in self.sets if machines[found.key]}
        return is_split(self.spec, self.sets, self.current_set, owners)

    @property
    def is_rolling(self) -> bool:
        """A RollingUpdate is replacing or moving Machines."""
        return self.is_split and not self.spec.on_delete

    @cached_property
    def is_replacing(self) -> bool:
        """An update in place goes on after the old set has handed over its last Machine."""
        return self.is_rolling or any(member.is_updating for member in self.members)

    @cached_property
    def overdue_machines(self) -> frozenset[str]:
        """The keys of the Machines that broken promises were waiting for."""
        broken = (promise for promise in self.record.promises if promise.broken)
        return frozenset(key for promise in broken for key in promise.machines)

    @cached_property
    def lasting_size(self) -> int:
        """Replicas, without those that got no node or lost it, and are to be taken back."""
        failed = sum(
            member.state is MemberState.LOST or member.key in self.overdue_machines
            for member in self.members
            if member.node is None and member.state is not MemberState.LEAVING
        )
        unfilled = sum(promise.vacancies for promise in self.record.promises if promise.broken)
        return self.target - failed - unfilled

    @cached_property
    def _staying(self) -> int:
        """Filled slots. A victim's counts until the decrement, since no Machine will refill it."""
        awaiting_decrement = sum(len(each.victims) for each in self.removals if each.owed)
        gone = len(self.leaving)
        if self.spec.kind == "MachinePool" and not self.spec.honours_marks:
            # The cloud replaces a reclaimed instance minutes before its provider tells us so.
            gone += len(self.having(MemberState.LOST))
        return len(self.members) - gone + awaiting_decrement

    @cached_property
    def _victim_uids(self) -> frozenset[str]:
        return frozenset(victim.uid for removal in self.removals for victim in removal.victims)

    def may_come_until(self, promise: Promise) -> datetime | None:
        """A broken promise may yet get a node while its provider retries or an instance boots."""
        supplied = self.record.supplied
        if self.spec.kind == "MachinePool" and supplied and supplied > promise.deadline:
            until = supplied + self.settings.max_node_provision_time
        elif promise.is_retried:
            until = promise.deadline
        else:
            return None
        return None if self.clock.has_passed(until) else until

    def slots(self, replicas: int) -> Slots:
        """The replicas that would have no Machine if the group were set to `replicas`."""
        owed = max(0, replicas - self._staying)
        if self.spec.kind == "MachinePool":
            # Its provider refills a deleting Machine's slot by itself. An extra replica would only
            # buy the node twice, and most pools could never give it back.
            return Slots(open=owed, blocked=0)
        creatable = replicas - len(self.members)
        # A paused rollout surges only while several sets share the replicas.
        is_idle = self.spec.rollout_paused and sum(found.replicas > 0 for found in self.sets) < 2
        if self.is_rolling and not is_idle and not any(found.moves_machines for found in self.sets):
            new = sum(member.current for member in self.members)
            creatable = min(replicas - new, creatable + self._surge(replicas))
        creatable = max(0, creatable)
        return Slots(open=creatable, blocked=max(0, owed - creatable))

    def replicas_for(self, nodes: int) -> int:
        """The least replicas at which Cluster API creates this many more Machines at once."""
        wanted = self.slots(self.size).open + nodes
        replicas = self.size + nodes
        while self.slots(replicas).open < wanted:
            replicas += 1
        return replicas

    @property
    def unreadable_object(self) -> ObjectUnreadable | None:
        """One of its Machines or sets that cannot be read whole, or one that may be."""
        own = {self.key, *(found.key for found in self.sets)}
        for found, owner in self._unreadable():
            if owner is None or owner in own:
                return ObjectUnreadable(found.key, found.problem)
        return None

    @property
    def may_have_unseen_members(self) -> bool:
        return any(owner is None for _, owner in self._unreadable())

    def _unreadable(self) -> Iterator[tuple[Unreadable, str | None]]:
        """Those of its namespace, each with its owner if that much could be read."""
        view, namespace = self._view, self.spec.cluster.partition("/")[0]
        for key, found in view.all(Unreadable).items():
            if key.startswith(f"Machine/{namespace}/"):
                machine = view.machines.get(key.removeprefix("Machine/"))
                yield found, machine.owner if machine else None
            elif key.startswith(f"MachineSet/{namespace}/"):
                yield found, view.sets[key].group if key in view.sets else None

    def has_left(self, machine: Machine) -> bool:
        """It is being deleted, or is the victim of a removal under way."""
        return machine.deleting is not None or machine.uid in self._victim_uids

    def _surge(self, replicas: int) -> int:
        surge = self.spec.max_surge
        return surge if isinstance(surge, int) else -(-int(surge.rstrip("%")) * replicas // 100)

    @property
    def _learned(self) -> NodeShape | None:
        is_used = self.settings.template_source == "auto"
        return self.record.learned.shape if self.record.learned and is_used else None

    def _declared_resources(self) -> Amounts:
        """Which classes a declared device is in is a guess, so nodes wait only for its GPUs."""
        devices = as_resources(self.spec.declaration.pools, self._view.device_classes)
        gpus = {name: count for name, count in devices.items() if name in GPU_RESOURCES}
        return {**gpus, **declared_capacity(self.spec, self._view)}

    def _expected_devices(self) -> Amounts:
        pools = self._learned.pools if self._learned else ()
        return as_resources(pools or self.spec.declaration.pools, self._view.device_classes)

    def _extended_resources(self, declared: Amounts, devices: Amounts) -> tuple[str, ...]:
        expected = {**declared, **devices, **(self._learned.allocatable if self._learned else {})}
        extended = sorted(name for name, amount in expected.items() if "/" in name and amount)
        # A device plug-in can be uninstalled. To wait for it then would fail every scale-up.
        return tuple(name for name in extended if name in declared or self._is_in_use(name))

    def _is_in_use(self, resource: str) -> bool:
        requested = (resource in shape.requests for shape in self._view.shapes.values())
        return resource in GPU_RESOURCES or self._is_claimed(resource) or any(requested)

    def _is_claimed(self, resource: str) -> bool:
        if not (found := self._view.device_classes.get(resource)):
            return False
        templates, claims = self._view.all(ResourceClaimTemplate), self._view.all(ResourceClaim)
        specs = chain((each.spec for each in templates.values()), (c.spec for c in claims.values()))
        requests = (each for spec in specs for options in spec.requests for each in options)
        return any(each.device_class == found.key for each in requests)

    def _label_keys(self) -> tuple[str, ...]:
        if self._learned:
            return tuple(self._learned.labels)
        return (*self.spec.declaration.labels, *self.spec.declaration.zone_labels)

    def _machines(self, expected: Expectations) -> Iterator[Member]:
        is_deployment = self.spec.kind == "MachineDeployment"
        for owner in [found.key for found in self.sets] if is_deployment else [self.key]:
            current = not is_deployment or bool(self.current_set and self.current_set.key == owner)
            for machine in self._view.machines_by_owner[owner].values():
                node, ambiguous = self._nodes.of(machine)
                state, waiting_for = expected.judge(self._view.with_refusal(machine), node, current)
                if machine.uid in self._victim_uids:
                    state, waiting_for = MemberState.LEAVING, None
                key, created = machine.key, machine.created
                yield Member(key, machine, node, created, current, state, waiting_for, ambiguous)

    def _bare_instances(self, expected: Expectations) -> Iterator[Member]:
        """In a pool without Machines, an instance that is still starting is an open slot."""
        for provider_id in self.spec.provider_ids:
            for node in self._nodes.with_id(provider_id)[:1]:
                state, waiting_for = expected.judge(None, node, current=True)
                if state is not MemberState.STARTING:
                    yield Member(node.key, None, node, node.created, True, state, waiting_for)
