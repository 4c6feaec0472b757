"""One simulated run: the rebuilt cluster, the real controller, and the recorded changes."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from controller.audit.errors import AuditError
from controller.audit.states import Progress
from controller.kube.api import ApiError, Json, Resource
from controller.kube.resources import CONFIG_MAPS, DAEMON_SETS, NAMESPACES, NODES
from controller.model.event import Entry, Event, Fact, Gone
from controller.model.events.lifecycle import ControllerStarted
from controller.model.facts.groups import Cluster, Group, Priorities
from controller.model.facts.machines import DrainRule
from controller.model.facts.pods import Budget, DaemonSet, Namespace, PodController
from controller.model.facts.prices import Prices
from controller.model.settings import Settings
from controller.simulation import kinds
from controller.simulation.cluster import InMemoryCluster
from controller.simulation.process import ControllerProcess
from controller.simulation.reconciling import running
from controller.simulation.rerun import manifests
from controller.simulation.rerun.applier import Applier
from controller.simulation.rerun.demand import RecordedEvictions, slots_of
from controller.simulation.rerun.designs import cluster_document
from controller.simulation.rerun.groups import OLDEST_NODE, SimulatedGroups
from controller.simulation.rerun.infrastructure import InfrastructureReplay, MachineHistory
from controller.simulation.rerun.meter import Meter
from controller.simulation.rerun.recording import Recording
from controller.simulation.rerun.summary import RunSummary, summarize
from controller.simulation.rerun.workloads import CONTROLLERS, Workloads
from controller.status.lives import Lives

Adjust = Callable[[Settings], Settings]

FIXED_SETTINGS = {
    "dry_run": False,
    "leader_elect": False,
    "node_group_auto_discovery": (),
    "capi_group": Settings().capi_group,
    "capi_version": Settings().capi_version,
}
"""The simulated cluster holds only the groups that were discovered, under the usual API."""

_SETTLING_SECONDS = 5
_PROGRESS_INTERVAL = timedelta(minutes=5)
_RESOURCES = {
    "Namespace": NAMESPACES,
    "DaemonSet": DAEMON_SETS,
    "DrainRule": kinds.DRAIN_RULES,
    "Priorities": CONFIG_MAPS,
    "Prices": CONFIG_MAPS,
}


async def run_simulation(
    recording: Recording, adjust: Adjust, store: Path, progress: Progress
) -> RunSummary:
    """Needs the virtual-time loop. `progress` gets the seconds that have been simulated."""
    namespace, _, name = recording.cluster.partition("/")
    async with InMemoryCluster(name, namespace).run() as world:
        autoscaler = ControllerProcess(world, store)
        try:
            return await _Simulation(recording, adjust, autoscaler).run(progress)
        except (ApiError, TimeoutError) as error:
            raise AuditError(
                f"the simulator cannot rebuild this cluster: {error} Try another window."
            ) from None
        finally:
            await autoscaler.kill()


class _Simulation:
    def __init__(self, recording: Recording, adjust: Adjust, autoscaler: ControllerProcess) -> None:
        self._recording = recording
        self._adjust = adjust
        self._world = world = autoscaler.cluster
        self._autoscaler = autoscaler
        self._applier = Applier(world)
        self._groups = SimulatedGroups(world, self._applier, recording)
        self._workloads = Workloads(world, self._applier, recording)
        self._slots = slots_of(recording.lives.pods)
        self._evictions = RecordedEvictions(recording.lives.pods)
        self._was_dry_run = False
        self._lives = Lives()
        self._meter = Meter(recording.start)
        autoscaler.subscribe(self._count)

    async def run(self, progress: Progress) -> RunSummary:
        recording, world = self._recording, self._world
        async with running(self._workloads):
            groups = await self._build()
            history = MachineHistory(recording)
            async with running(InfrastructureReplay(world, history, self._groups.keys)):
                for group in groups:
                    await self._groups.finish_building(group)
                await self._restart(recording.settings)
                for time, apply in sorted(self._changes(), key=lambda change: change[0]):
                    await self._wait_until(time, progress)
                    await apply()
                await self._wait_until(recording.end, progress)
        return summarize(self._lives, self._meter, recording.end, self._groups.recorded_key)

    async def _build(self) -> list[Group]:
        recording, clock = self._recording, self._world.clock
        clock.jump(recording.start - 2 * OLDEST_NODE - clock.now())
        groups = [fact for fact in recording.first_facts if isinstance(fact, Group)]
        groups = [group for group in groups if group.cluster == recording.cluster]
        new_names = await self._groups.build(groups)
        for fact in recording.first_facts:
            if not isinstance(fact, Group):
                await self._apply(fact, recording.start)
        # DaemonSets take their room first, as they did in the cluster.
        await asyncio.sleep(_SETTLING_SECONDS)
        clock.jump(recording.start - clock.now())
        for slot in self._slots:
            if slot.first.born == recording.start:
                await self._workloads.open(slot, new_names.get(slot.first.first_node, ""))
        return groups

    def _changes(self) -> Iterator[tuple[datetime, Callable[[], Awaitable[None]]]]:
        """Not sorted by time, but changes at the same time come in the order to apply them."""
        recording, lives = self._recording, self._recording.lives
        for entry in recording.changes:
            yield entry.time, partial(self._apply, entry.event, entry.time)
        for life in lives.nodes:
            if lives.group_of_node(life):
                continue
            if life.born > recording.start and life.readiness:
                yield life.readiness[0], partial(self._groups.add_ungrouped, life.node)
            if life.gone:
                yield life.gone, partial(self._applier.remove, NODES, life.node.key)
        for slot in self._slots:
            if slot.first.born != recording.start:
                yield slot.first.born, partial(self._workloads.open, slot)
            if slot.closes:
                yield slot.closes, partial(self._workloads.close, slot)

    async def _wait_until(self, time: datetime, progress: Progress) -> None:
        while time > (now := self._world.clock.now()):
            progress(int((now - self._recording.start).total_seconds()))
            await self._autoscaler.run_for(min(time - now, _PROGRESS_INTERVAL))

    def _count(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            self._lives.see(entry.event, entry.time)
            self._meter.note(entry.event)
        self._meter.read(self._autoscaler.state)

    async def _restart(self, recorded: Settings) -> None:
        self._was_dry_run = recorded.dry_run
        await self._autoscaler.kill()
        self._autoscaler.settings = self._adjust(recorded).model_copy(update=FIXED_SETTINGS)
        self._autoscaler.launch()

    async def _apply(self, event: Event, time: datetime) -> None:
        match event:
            case ControllerStarted(settings=settings):
                await self._restart(settings)
            case Group() if event.cluster == self._recording.cluster:
                # Beside a dry run, the replicas were set by the autoscaler that we stand in for.
                await self._groups.update(event, follow_other_writers=not self._was_dry_run)
            case Cluster() if event.key == self._recording.cluster:
                await self._applier.put(kinds.CLUSTERS, event.key, cluster_document(event))
            case Budget():
                is_lower = event.allowed < self._workloads.allowance(event.key)
                if not (is_lower and self._evictions.explain(event, time)):
                    self._workloads.set_budget(event)
            case Gone():
                await self._remove(event)
            case Fact() if resource := _resource_of(type(event).__name__, event.key):
                await self._applier.put(resource, event.key, _document(event))

    async def _remove(self, gone: Gone) -> None:
        if gone.kind == "Group":
            await self._groups.remove(gone.key)
        elif gone.kind == "Budget":
            self._workloads.drop_budget(gone.key)
        elif resource := _resource_of(gone.kind, gone.key):
            await self._applier.remove(resource, gone.key)


def _resource_of(kind: str, key: str) -> Resource | None:
    return CONTROLLERS.get(key.split("/")[0]) if kind == "PodController" else _RESOURCES.get(kind)


def _document(fact: Fact) -> Json:
    match fact:
        case Namespace():
            return {"metadata": {"labels": dict(fact.labels)}}
        case DaemonSet():
            return {"spec": manifests.daemon_set_spec(fact)}
        case DrainRule():
            return {"spec": manifests.drain_rule_spec(fact)}
        case Priorities():
            return {"data": manifests.priorities_data(fact)}
        case Prices():
            return {"data": manifests.prices_data(fact)}
        case PodController():
            return {"spec": {"replicas": fact.replicas}}
    raise TypeError(f"A {type(fact).__name__} is not fed to a simulation.")
