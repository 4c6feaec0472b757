"""The scale-up half of a planning pass.

Units of demand are taken in order, and the first that leads to a decision ends the pass; the loop
then plans again at once. All units share one Supply, so no two count on the same room.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from controller.model.change import CapacityChange
from controller.model.event import Decision
from controller.planning.demand.sources import demand_of
from controller.planning.demand.units import PodDemand, SizeDemand
from controller.planning.scale_up.answers import PodAnswers
from controller.planning.scale_up.binpacking import batches_of, cover
from controller.planning.scale_up.order import Order, candidate_groups
from controller.planning.scale_up.planner import ScaleUpPlanner
from controller.planning.scale_up.probes import answer_fitting_pods, probe
from controller.planning.scale_up.supply import Supply
from controller.planning.scale_up.trim import drop_needless_nodes
from controller.planning.scale_up.unmet import MakeWay, UnmetDemand
from controller.planning.scale_up.waiting import await_freed_room, await_ignored_groups
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.templates.declared import awaits_template


@dataclass(frozen=True, slots=True)
class ScaleUp:
    change: CapacityChange | None = None
    answers: Sequence[Decision] = ()
    """Why pending pods get no new node, where that is news."""

    def decisions(self) -> list[Decision]:
        return [*(self.change.decisions() if self.change else ()), *self.answers]


def scale_up(snapshot: ClusterSnapshot, make_way: MakeWay) -> ScaleUp:
    is_loading = any(awaits_template(group.spec, snapshot.view) for group in snapshot.node_groups)
    if is_loading or not demand_of(snapshot):
        return ScaleUp()
    supply = Supply(snapshot)
    for demand in demand_of(snapshot):
        if isinstance(demand, SizeDemand):
            result = ScaleUp(_grow_groups(snapshot, demand))
        else:
            result = _find_room(snapshot, supply, demand, make_way)
        if result.change or result.answers:
            return result
    return ScaleUp()


def _find_room(
    snapshot: ClusterSnapshot, supply: Supply, demand: PodDemand, make_way: MakeWay
) -> ScaleUp:
    """Packs the pods onto free, promised and freed room, and buys nodes only for the rest."""
    sandbox, answers = supply.sandbox, PodAnswers(snapshot)
    if demand.placeholder_shapes:
        # Scale-down counts this room as free, and would remove a node that was bought instead.
        supply.unplace_expendable_pods()
    batches, blocked = batches_of(snapshot, supply, demand)
    for pod, reason in blocked:
        answers.decline([pod], reason)
    if blocked and demand.all_or_nothing:
        return ScaleUp(None, answers.decisions())

    start = sandbox.mark()
    placed, uncovered = cover(supply, batches)
    for name, upcoming in supply.promised.items():
        answers.cover(placed.pop(name, []), upcoming)
    due_a_probe = answer_fitting_pods(snapshot, supply, placed, answers)
    uncovered = await_ignored_groups(snapshot, uncovered, answers)
    uncovered = await_freed_room(snapshot, supply, uncovered, answers)

    covered, change = sandbox.mark(), None
    if uncovered:
        planner = ScaleUpPlanner(snapshot, supply)
        left = planner.add_nodes(uncovered)
        drop_needless_nodes(sandbox, planner.order, uncovered)
        if not (demand.all_or_nothing and (left or planner.order.awaits_a_write)):
            change = planner.order.change(demand.motive)
        # A blocker beside a purchase may be its side effect; the next pass sees what is left.
        if not (planner.order.nodes or demand.placeholder_shapes):
            if withdrawal := make_way(UnmetDemand(snapshot, supply, batches, left)):
                return ScaleUp(withdrawal)
            planner.explain(left, answers)
    if not change:
        # Neither a probe nor a later unit may count on nodes that were not bought.
        sandbox.rollback(covered)
        change = probe(snapshot, supply, due_a_probe)
    if not change and uncovered and demand.all_or_nothing:
        sandbox.rollback(start)
    return ScaleUp(change, answers.decisions())


def _grow_groups(snapshot: ClusterSnapshot, demand: SizeDemand) -> CapacityChange | None:
    candidates, _ = candidate_groups(snapshot)
    order, launches = Order.empty(snapshot), []
    for group, size, motive, at_once in demand.sizes:
        candidate, added = candidates.get(group.key), 0
        while candidate and group.size + added < size and not order.blocker(candidate):
            order.add(candidate, f"{group.key}:{added}")
            added += 1
        added = 0 if group.write_under_way else added
        if demand.all_or_nothing and group.size + added < size:
            return None
        if candidate and added:
            replicas = group.replicas_for(added) if at_once else group.size + added
            launches.append(order.launch(candidate, motive, replicas))
    return CapacityChange(launches[0].motive, tuple(launches)) if launches else None
