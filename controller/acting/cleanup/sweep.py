"""Releases a whole cluster without a log and without a view."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import timedelta

import msgspec

from controller.acting import nodes
from controller.acting.cleanup.releasing import Release, restoration, traces_on
from controller.acting.live import GroupObjects, Live, read_all
from controller.acting.retry import NotYet, Retry
from controller.kube.api import Api, ApiError, Forbidden, Json, Query, Resource
from controller.kube.resources import NODES
from controller.model.event import Fact
from controller.model.names import OUR_TRACES, SOFT_TAINT
from controller.model.settings import Settings
from controller.observing.cluster_api import ClusterApi
from controller.observing.discovery import Discovery, NotServed
from controller.observing.malformed import Malformed
from controller.observing.watch_specs import cluster_api_specs
from controller.observing.workload.nodes import decode_node
from controller.planning.snapshot.pairing import pair
from controller.state.view import View

RETRYING = timedelta(seconds=10)
_KINDS = ("MachineDeployment", "MachinePool", "MachineSet", "Machine")


@dataclass(slots=True)
class SweepResult:
    changes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Another round may overcome these."""
    is_waiting: bool = False
    """One of the problems is that Cluster API has yet to act."""
    unclaimed: list[str] = field(default_factory=list)
    """Objects with our traces that stay, since no Cluster could be shown to be this one."""


@dataclass(frozen=True, slots=True)
class Traces:
    """What we have left on one object."""

    holder: str
    names: tuple[str, ...]
    restores_to: int | None = None
    """The replicas that a release goes back to, if Cluster API does not act on our decrement."""


@dataclass(frozen=True)
class Sweep:
    """`everything` also takes the fence off nodes that are being deleted, for an uninstall.

    A fleet knows its `cluster` without asking the Nodes, and so can do without a `workload`.
    """

    workload: Api | None
    management: Api
    settings: Settings
    _: KW_ONLY
    everything: bool
    cluster: str = ""

    async def until_clean(self, wait: timedelta) -> SweepResult:
        """`wait` is for Cluster API. Errors get only a few seconds more."""
        retry, changes = Retry(wait), []
        patience = RETRYING
        while True:
            result = await self.round(overdue=retry.is_overdue)
            changes += result.changes
            patience = wait + RETRYING if result.is_waiting else patience
            if not result.problems or retry.waited > patience:
                return replace(result, changes=changes)
            await retry.rest()

    async def traces(self) -> list[Traces]:
        """All that a release would take off. It writes nothing, and raises ApiError."""
        return (await self._look())[0]

    async def preview(self) -> SweepResult:
        try:
            traces, unclaimed = await self._look()
        except ApiError as error:
            return SweepResult(problems=[f"cannot look for traces: {error}"])
        result = SweepResult(unclaimed=unclaimed)
        for each in traces:
            if each.restores_to is not None:
                result.changes.append(
                    f"{each.holder}: would restore replicas to {each.restores_to}, unless Cluster "
                    "API acts on our decrement"
                )
            result.changes.append(f"{each.holder}: would remove {', '.join(each.names)}")
        return result

    async def _look(self) -> tuple[list[Traces], list[str]]:
        live_nodes = await read_all(self.workload, Query(NODES)) if self.workload else []
        cluster_api, objects = await self._read_management()
        ours = self.cluster or pair(_view_of(cluster_api, live_nodes, objects)).cluster
        own = [live for live in objects if live.cluster == ours]
        restored = {
            held.group.key: held.group.replicas + excess
            for held in _by_group(own)
            if held.group and (excess := restoration(cluster_api, held))
        }
        found = [
            Traces(str(live.ref), tuple(keys), restored.get(live.key))
            for live in own
            if (keys := traces_on(live, cluster_api.names))
        ]
        found += [
            Traces(str(node.ref), names)
            for node in live_nodes
            if (names := node.receipt(OUR_TRACES))
        ]
        return found, [] if ours else _unclaimed(cluster_api, objects)

    async def round(self, *, overdue: bool) -> SweepResult:
        result, workload = SweepResult(), self.workload
        try:
            live_nodes = await read_all(workload, Query(NODES)) if workload else []
        except ApiError as error:
            return SweepResult(problems=[f"cannot list Nodes: {error}"])
        leaving: set[str] = set()
        try:
            leaving = await self._release_groups(live_nodes, result, overdue)
        except ApiError as error:
            result.problems.append(f"cannot list Cluster API's objects: {error}")
        if workload is None:
            return result
        for node in (node for node in live_nodes if node.receipt(OUR_TRACES)):
            name, stays = node.ref.name, node.ref.name not in leaving
            traces = [SOFT_TAINT, *(nodes.FENCE if stays or self.everything else ())]
            try:
                # On a node that is being deleted, the cordon is Cluster API's by now.
                result.changes += await nodes.lift(workload, name, traces, uncordon=stays)
            except ApiError as error:
                result.problems.append(f"{node.ref}: {error}")
        return result

    async def _release_groups(
        self, live_nodes: list[Live], result: SweepResult, overdue: bool
    ) -> set[str]:
        """Returns the nodes whose Machines are being deleted."""
        cluster_api, objects = await self._read_management()
        view = _view_of(cluster_api, live_nodes, objects)
        ours = self.cluster or pair(view).cluster
        if ours is None:
            result.unclaimed = _unclaimed(cluster_api, objects)
        release = Release(self.management)
        for held in _by_group([found for found in objects if found.cluster == ours]):
            try:
                await release.attempt(cluster_api, held, overdue=overdue)
            except NotYet as awaited:
                result.is_waiting = True
                result.problems.append(f"still waiting for {awaited}")
            except ApiError as error:
                result.problems.append(f"{(held.group or held.machines[0]).ref}: {error}")
        result.changes += release.changes
        return {m.node for m in view.machines.values() if m.deleting and m.cluster == ours}

    async def _read_management(self) -> tuple[ClusterApi, list[Live]]:
        """Owners come before what they own, as in `read_group_objects`."""
        settings = self.settings
        specs = [*cluster_api_specs(Discovery(self.management, settings.capi_group), settings)]
        resources: dict[str, Resource] = {}
        objects: list[Live] = []
        for spec in (spec for kind in _KINDS for spec in specs if spec.kind == kind):
            try:
                resources[spec.kind] = resource = await spec.locate()
                objects += await read_all(self.management, Query(resource, spec.namespace))
            except (NotServed, Forbidden):
                if spec.kind != "MachinePool":
                    raise
        cluster_api = ClusterApi(settings.capi_group, resources, settings.node_group_auto_discovery)
        return cluster_api, objects


def _unclaimed(cluster_api: ClusterApi, objects: list[Live]) -> list[str]:
    return [str(live.ref) for live in objects if traces_on(live, cluster_api.names)]


def _view_of(cluster_api: ClusterApi, live_nodes: list[Live], objects: list[Live]) -> View:
    """Just enough to tell which Cluster the Nodes belong to."""
    decoders: dict[str, Callable[[Json], Fact]] = {
        "Node": lambda document: decode_node(
            msgspec.json.encode(document), cluster_api.names.group
        ),
        "Machine": cluster_api.machine,
    }
    view = View()
    for live in (*live_nodes, *objects):
        if live.kind != "MachineSet" or not live.owner:
            with suppress(Malformed):
                view.put(decoders.get(live.kind, cluster_api.group)(live.document), 0)
    return view


def _by_group(objects: list[Live]) -> Iterator[GroupObjects]:
    """A set or a Machine whose owner is gone is a group of its own."""
    keys = {found.key for found in objects}
    owned: dict[str, list[Live]] = {}
    for found in objects:
        owned.setdefault(found.owner if found.owner in keys else "", []).append(found)
    for head in owned.get("", ()):
        below = owned.get(head.key, [])
        if head.kind == "Machine":
            yield GroupObjects(None, (), (head,))
        elif head.kind == "MachineDeployment":
            machines = (machine for found in below for machine in owned.get(found.key, ()))
            yield GroupObjects(head, tuple(below), tuple(machines))
        else:
            yield GroupObjects(head, (head,) if head.kind == "MachineSet" else (), tuple(below))
