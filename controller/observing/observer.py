"""Watches both clusters and says how they differ from a view. It changes neither log nor view."""

import asyncio
import random
from collections.abc import Iterable, Mapping
from itertools import chain

from controller.kube.api import Api
from controller.model.event import Event, Fact, Gone
from controller.model.events.lifecycle import ViewLost
from controller.model.facts import groups
from controller.model.facts.groups import Group
from controller.model.facts.machines import DrainRule, Machine, MachineSet, Refusal
from controller.model.facts.prices import Prices
from controller.model.facts.watches import WatchPosition
from controller.model.settings import Settings
from controller.observing import watch_specs
from controller.observing.cluster_api import ClusterApi
from controller.observing.discovery import Discovery
from controller.observing.informer import BACKLOG, LISTING, Informer
from controller.observing.management import gcp
from controller.observing.view_diff import ViewDiff
from controller.observing.watch_specs import Dependency, WatchSpec
from controller.state.view import View

MAX_BACKLOG_SECONDS = 10
AWAITING_LEASE = ViewLost(ViewLost.LEASE, "this replica waits for it")

# Facts whose watch may have ended because settings or groups changed, in the order of removal.
_ORPHANABLE: tuple[type[Fact], ...] = (
    WatchPosition,
    Machine,
    MachineSet,
    Group,
    DrainRule,
    Refusal,
    groups.Cluster,
    groups.InfraKind,
    groups.InfraTemplate,
    groups.Priorities,
    Prices,
    groups.Unreadable,
    groups.Unwatched,
)


class Observer:
    """Call `changes` also while the view is stale: a long list waits for its queue to drain."""

    def __init__(
        self,
        workload: Api,
        management: Api,
        settings: Settings,
        rng: random.Random,
        build: str = "",
        positions: Mapping[str, WatchPosition] | None = None,
    ) -> None:
        """Cluster API's kinds are never resumed, so that our last writes are sure to be seen."""
        self.changed = asyncio.Event()
        """Set when there is something to drain or `stale` has changed. The caller clears it."""
        self._management = management
        self._settings = settings
        self._rng = rng
        discovery = Discovery(management, settings.capi_group)
        self._cluster_api = self._informers(
            management, watch_specs.cluster_api_specs(discovery, settings)
        )
        self._permanent = self._cluster_api + [
            Informer(workload, spec, rng, self.changed, build, (positions or {}).get(spec.name))
            for spec in watch_specs.workload_specs(settings)
        ]
        self._templates: dict[str, list[Informer]] = {}
        """Informers for the kinds of template that groups use. They never make the view stale."""
        self._informers_changed = asyncio.Event()
        self._running: dict[Informer, asyncio.Task[None]] = {}
        self._resting: list[Informer] = []
        self.is_waking = False
        self._woken_at = 0.0
        self.awaits_lease = False
        self._knows_view = False
        self._orphans_due = True

    def _informers(self, api: Api, wanted: Iterable[WatchSpec]) -> list[Informer]:
        return [Informer(api, spec, self._rng, self.changed) for spec in wanted]

    @property
    def _all(self) -> list[Informer]:
        return [*self._permanent, *chain.from_iterable(self._templates.values())]

    async def run(self) -> None:
        """For ever. Raises no `ApiError`."""
        running = self._running
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._informers_changed.clear()
                wanted = self._all
                for informer in [informer for informer in running if informer not in wanted]:
                    running.pop(informer).cancel()
                for informer in wanted:
                    if informer not in running:
                        running[informer] = tasks.create_task(informer.run())
                await self._informers_changed.wait()

    @property
    def stale(self) -> ViewLost | None:
        """Why nothing may be written now. The view is current if None and `drained`."""
        troubled = [informer for informer in self._permanent if informer.problem]
        if self.awaits_lease and all(informer.problem == LISTING for informer in troubled):
            return AWAITING_LEASE
        if troubled:
            informer = min(troubled, key=lambda informer: informer.problem == LISTING)
            return ViewLost(informer.spec.name, informer.problem or "")
        if self.is_waking and _now() - self._woken_at > MAX_BACKLOG_SECONDS:
            return ViewLost(self._resting[0].spec.name, LISTING)
        for informer in self._permanent:
            oldest = informer.queue.oldest
            if oldest is not None and _now() - oldest > MAX_BACKLOG_SECONDS:
                return ViewLost(informer.spec.name, BACKLOG)
        return None

    @property
    def drained(self) -> bool:
        return not self._orphans_due and all(informer.drained for informer in self._all)

    @property
    def is_resting(self) -> bool:
        """Nothing may be decided or written then, though the view is not known to be stale."""
        return bool(self._resting)

    def rest(self) -> None:
        """Lets the workload cluster's small kinds have long watches, which cost far less."""
        if not self.is_waking:
            for informer in self._permanent[len(self._cluster_api) :]:
                informer.rest()
            self._resting = [informer for informer in self._permanent if informer.rests]

    def wake(self) -> None:
        self.is_waking, self._woken_at = True, _now()
        self._list_again(self._resting)

    def take_over(self) -> None:
        """The last leader's writes of replicas must be in the view, and a watch may lag."""
        self.awaits_lease = False
        sized = [e for e in self._cluster_api if e.spec.kind != "Machine" and not e.given_up]
        # These may be backing off after the outage that cost the last leader its Lease.
        troubled = (each for each in self._permanent if each.problem and each.is_small)
        self._distrust([*sized, *troubled])

    def rebase(self, old: View, new: View) -> None:
        """`changes` has kept `old` current so far, and is called with `new` from now on."""
        for informer in self._all:
            informer.rebase(old, new, _now())
        self._orphans_due = True
        # The leader may have seen more, and a size that went back would look like a reverted write.
        differing = [each for each in self._cluster_api if len(each.queue) and not each.given_up]
        for informer in differing:
            informer.queue.clear()
        self._distrust(differing)

    def _distrust(self, informers: list[Informer]) -> None:
        for informer in informers:
            informer.problem = informer.problem or LISTING
        self._list_again(informers)

    def _list_again(self, informers: Iterable[Informer]) -> None:
        for informer in informers:
            if task := self._running.pop(informer, None):
                task.cancel()
        self._informers_changed.set()
        self.changed.set()

    def has_demand(self) -> bool:
        """An unschedulable pod has come, which `changes` has yet to give. Any thread may ask."""
        return any(informer.has_demand for informer in self._permanent)

    @property
    def cluster_api(self) -> ClusterApi | None:
        """Known whenever `stale` is None. Ask for it at each use: an upgrade changes versions."""
        # An optional kind with a problem may well be served, and a resumed intent may be about it.
        unknown = (s for s in self._cluster_api if s.resource is None)
        if any(s.problem or s.spec.dependency is Dependency.REQUIRED for s in unknown):
            return None
        resources = {s.spec.kind: s.resource for s in self._cluster_api if s.resource}
        settings = self._settings
        return ClusterApi(settings.capi_group, resources, settings.node_group_auto_discovery)

    def changes(self, view: View, limit: int = 2000) -> list[Event]:
        """What differs from `view`. Fold it all before the next call: nothing is given twice."""
        if not self._knows_view:
            self._knows_view = True
            self._follow_templates(view.groups.values())
        diff, now = ViewDiff(view, limit), _now()
        if self._orphans_due:
            self._remove_orphans(diff)
        # The shortest queues go first, so that a flood of pods holds up no other kind.
        for informer in sorted(self._all, key=lambda informer: len(informer.queue)):
            informer.drain(diff, now)
        self._resting = [each for each in self._resting if each.rests or not each.drained]
        self.is_waking &= self.is_resting
        events = diff.events()
        self._note_groups(view, events)
        if not self.drained:
            self.changed.set()
        return events

    def _remove_orphans(self, diff: ViewDiff) -> None:
        informers = self._all
        for kind in _ORPHANABLE:
            for key in diff.view.all(kind):
                if not any(informer.owns(kind, key) for informer in informers):
                    if diff.full:
                        return
                    diff.remove(kind.__name__, key)
        self._orphans_due = False

    def _note_groups(self, view: View, events: list[Event]) -> None:
        changed = {event.key: event for event in events if isinstance(event, Group)}
        gone = {event.key for event in events if isinstance(event, Gone) and event.kind == "Group"}
        if changed or gone:
            after = {**view.groups, **changed}
            self._follow_templates(group for key, group in after.items() if key not in gone)

    def _follow_templates(self, known: Iterable[Group]) -> None:
        wanted = {group.infrastructure_kind for group in known if not group.excluded} - {""}
        if wanted == self._templates.keys():
            return
        for name in self._templates.keys() - wanted:
            del self._templates[name]
            self._orphans_due = True
        for name in sorted(wanted - self._templates.keys()):
            kind, _, namespace = name.rpartition("/")
            discovery = Discovery(self._management, kind.partition(".")[2])
            needed = [watch_specs.template_spec(discovery, kind, namespace)]
            if kind == gcp.TEMPLATE_KIND:
                needed.append(watch_specs.gcp_event_spec(namespace))
            self._templates[name] = self._informers(self._management, needed)
        self._informers_changed.set()


def _now() -> float:
    return asyncio.get_running_loop().time()
