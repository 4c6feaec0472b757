"""Whether a proposed change may be made now: all of it, or none."""

from collections.abc import Iterable
from dataclasses import replace

from controller.model.change import CapacityChange
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.reason import Reason
from controller.model.reasons.disruption import OnItsWayOut
from controller.model.reasons.limits import ForGroup, WriteUnfinished
from controller.planning.disruption.blockers.nodes import hosts_probed_pod, recently_spared
from controller.planning.disruption.blockers.pods import pod_blocker
from controller.planning.disruption.candidates import Candidate, Candidates
from controller.planning.disruption.selection import Selection
from controller.planning.disruption.simulation import RemovalSimulation
from controller.planning.limits.group_blockers import growth_blocker
from controller.planning.limits.sizes import headroom, size_blocker
from controller.planning.limits.totals import Allowance, Minimums, bounds, totals
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.node_group import NodeGroup
from controller.planning.templates.template import Template, templates_of


def eviction_blocker(snapshot: ClusterSnapshot, candidate: Candidate) -> Reason | None:
    """Why a candidate may not be drained, wherever its pods would go."""
    return (
        recently_spared(snapshot, candidate.machine)
        or hosts_probed_pod(snapshot, candidate.node)
        or pod_blocker(snapshot, candidate.machine, candidate.node)
    )


def validate(
    snapshot: ClusterSnapshot, change: CapacityChange, *, reserved: bool = False
) -> CapacityChange | Reason:
    """Returns the change with a destination for every pod that must move, or the first blocker.

    `reserved` is for the removals of a replacement, whose nodes no other change may take.
    """
    launched = _launched_nodes(snapshot, change.launches)
    if isinstance(launched, Reason):
        return launched
    motives = {each.node: each.motive for removal in change.removals for each in removal.victims}
    simulation = RemovalSimulation(snapshot, doubtful=list(motives), unneeded=motives)
    selection, minimums = Selection(snapshot, simulation), Minimums(snapshot)
    for index, template in enumerate(launched):
        simulation.launch(template, f"launched:{index}")
    candidates = snapshot.memo(Candidates)
    allowed = candidates.reserved if reserved else candidates.eligible
    for name, motive in motives.items():
        if not (candidate := allowed.get(name)):
            return candidates.blocked.get(name, OnItsWayOut())
        if blocker := (
            eviction_blocker(snapshot, candidate)
            or minimums.blocker(candidate.group, candidate.node)
            or simulation.needed.get(name)
            or selection.add(candidate, motive)
        ):
            return blocker
        minimums.take(candidate.group, candidate.node)
    return replace(change, removals=tuple(selection.removals()))


def _launched_nodes(
    snapshot: ClusterSnapshot, launches: Iterable[ScaleUpDecided]
) -> list[Template] | Reason:
    """The limits must allow the new nodes while the old ones are still there."""
    allowance, nodes = Allowance(bounds(snapshot.settings), totals(snapshot)), []
    for launch in launches:
        group = snapshot.groups[launch.group]
        if blocker := _launch_blocker(snapshot, group, len(launch.nodes)):
            return ForGroup(group.key, blocker)
        template = templates_of(snapshot).of(group)
        if not isinstance(template, Template):
            return ForGroup(group.key, template)
        for _ in launch.nodes:
            if limit := allowance.blocker(template, 1):
                return ForGroup(group.key, limit)
            allowance.take(template, 1)
            nodes.append(template)
    return nodes


def _launch_blocker(snapshot: ClusterSnapshot, group: NodeGroup, nodes: int) -> Reason | None:
    if write := group.write_under_way:
        return WriteUnfinished(write.decision)
    if nodes > headroom(group):
        return size_blocker(group)
    return growth_blocker(snapshot, group.spec)
