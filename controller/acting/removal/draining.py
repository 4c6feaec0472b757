"""Evicts a victim's pods ourselves, for --drain-by=autoscaler or since Cluster API will not."""

import asyncio
from dataclasses import dataclass, field
from datetime import timedelta

from controller.acting import nodes
from controller.acting.removal.inspection import blockers, inspect_pods, live_node, live_pods
from controller.acting.removal.reading import read_group
from controller.acting.removal.run import Halt, RemovalRun, Spare
from controller.acting.removal.skipped_drain import skips_drain
from controller.kube.api import ApiError, Conflict, NotFound, Ref
from controller.kube.resources import PODS
from controller.model.events.removal import Victim
from controller.model.facts.machines import Machine
from controller.model.facts.pods import Pod, Shape
from controller.model.names import CORDON
from controller.model.reasons.removal import EvictionFailed
from controller.model.settings import Settings
from controller.model.settings.values import DrainPriority
from controller.planning.limits.group_blockers import pause_of
from controller.planning.snapshot.pods import TERMINATION_SLACK, needs_room

POLL_SECONDS = 2
EVICTION_RETRY_SECONDS = 5


@dataclass(slots=True)
class _Tier:
    """Pods that are evicted together, once those of all lower priorities are gone."""

    most_seconds: int
    awaited: list[tuple[Pod, Shape]] = field(default_factory=list)
    optional: list[tuple[Pod, Shape]] = field(default_factory=list)
    """These get one try, and nobody waits for them."""

    def grace_seconds(self, shape: Shape) -> int:
        return min(shape.grace_seconds, self.most_seconds or shape.grace_seconds)


async def drain(run: RemovalRun) -> None:
    context, reading = run.context, await read_group(run)
    machines = [(victim, reading.untouched(victim)) for victim in run.with_nodes]
    reading.verify()
    if run.removal.intent.drain_by != "autoscaler":
        machines = [(v, machine) for v, machine in machines if await skips_drain(run, machine)]
        if context.settings.cordon_node_before_terminating:
            for victim, _ in machines:
                await nodes.place(context.workload, victim.node, [CORDON], context.journal.now())
    plans = [(victim, await _tiers(run, victim, machine)) for victim, machine in machines]
    drains = (_drain_node(run, victim, tiers) for victim, tiers in plans)
    for result in await asyncio.gather(*drains, return_exceptions=True):
        if result is not None:
            raise result


async def _tiers(run: RemovalRun, victim: Victim, machine: Machine) -> list[_Tier]:
    """Only the pods that have just passed inspection are evicted, not any that come later."""
    settings = run.context.settings
    pods = await inspect_pods(run, victim, machine)
    drained = {pod.key for pod, how in blockers(run).treatments(machine, pods) if how.drained}
    occupied = any(needs_room(pod, shape, settings) for pod, shape in pods)
    # DaemonSet pods are waited for only where they have a place in an order of eviction.
    awaits_daemons = occupied and bool(settings.drain_priority_config)
    levels = settings.drain_priority_config or (
        DrainPriority(0, settings.max_graceful_termination_sec),
    )
    tiers = {level.priority: _Tier(level.grace_seconds) for level in levels}
    overdue = run.context.journal.now() - TERMINATION_SLACK
    for pod, shape in pods:
        if pod.deleting and pod.deleting < overdue:
            # It will not end, and has passed inspection all the same.
            continue
        tier = tiers[max((each for each in tiers if each <= shape.priority), default=min(tiers))]
        if not shape.daemon:
            if pod.key in drained:
                tier.awaited.append((pod, shape))
        elif _evicts_daemon(shape, settings, occupied=occupied):
            if awaits_daemons:
                tier.awaited.append((pod, shape))
            else:
                tier.optional.append((pod, shape))
    return [tiers[priority] for priority in sorted(tiers)]


def _evicts_daemon(shape: Shape, settings: Settings, *, occupied: bool) -> bool:
    """The pod's own annotation wins over the flags."""
    if shape.evict_daemon is not None:
        return shape.evict_daemon
    if occupied:
        return settings.daemonset_eviction_for_occupied_nodes
    return settings.daemonset_eviction_for_empty_nodes


async def _drain_node(run: RemovalRun, victim: Victim, tiers: list[_Tier]) -> None:
    for tier in tiers:
        for pod, shape in tier.optional:
            await _evict(run, pod, tier.grace_seconds(shape))
        if tier.awaited:
            await _evict_all(run, victim, tier)
            await _until_gone(run, victim, tier)


async def _evict_all(run: RemovalRun, victim: Victim, tier: _Tier) -> None:
    now = run.context.journal.now
    deadline = now() + run.context.settings.max_pod_eviction_time
    left = {pod.key: (pod, shape) for pod, shape in tier.awaited if not pod.deleting}
    while True:
        errors = {
            key: error
            for key, (pod, shape) in left.items()
            if (error := await _evict(run, pod, tier.grace_seconds(shape)))
        }
        if not errors:
            return
        if now() >= deadline:
            raise Spare(victim, EvictionFailed(*min(errors.items())))
        left = {key: left[key] for key in errors}
        await asyncio.sleep(EVICTION_RETRY_SECONDS)


async def _evict(run: RemovalRun, pod: Pod, grace_seconds: int) -> str:
    """Returns why it was refused, if it was."""
    view = run.context.state.view
    group = view.groups.get(run.removal.group)
    if group and (paused := pause_of(group, view.clusters.get(group.cluster))):
        raise Halt(paused)
    namespace, _, name = pod.key.partition("/")
    try:
        await run.context.workload.evict(
            Ref(PODS, namespace, name), uid=pod.uid, grace_seconds=grace_seconds
        )
    except (NotFound, Conflict):
        # It is gone, or its name is another pod's now. The last inspection will see that one.
        return ""
    except ApiError as error:
        return str(error)
    return ""


async def _until_gone(run: RemovalRun, victim: Victim, tier: _Tier) -> None:
    now = run.context.journal.now
    grace = timedelta(seconds=max(tier.grace_seconds(shape) for _, shape in tier.awaited))
    deadline = now() + grace + TERMINATION_SLACK
    evicted = {pod.uid for pod, _ in tier.awaited}
    while left := [pod.key for pod, _ in await live_pods(run, victim.node) if pod.uid in evicted]:
        if now() >= deadline:
            node = await live_node(run, victim.node)
            if node and node.ready:
                raise Spare(victim, EvictionFailed(left[0], "it outlived its grace period"))
            # No kubelet is left to confirm that they have ended.
            return
        await asyncio.sleep(POLL_SECONDS)
