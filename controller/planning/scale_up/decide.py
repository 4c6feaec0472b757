"""The scale-up half of a planning pass.

Units of demand are taken in order, and the first that leads to a decision ends the pass; the loop
then plans again at once. All units share one Supply, so no two count on the same room.
"""

from controller.model.event import Decision
from controller.planning.demand.sources import demand_of
from controller.planning.demand.units import PodDemand, SizeDemand
from controller.planning.scale_up.answers import PodAnswers
from controller.planning.scale_up.binpacking import batches_of, cover
from controller.planning.scale_up.cheapest import buy_cheapest_mix
from controller.planning.scale_up.order import Order, candidate_groups
from controller.planning.scale_up.planner import ScaleUpPlanner
from controller.planning.scale_up.probes import answer_fitting_pods, probe
from controller.planning.scale_up.supply import Supply
from controller.planning.scale_up.trim import drop_needless_nodes
from controller.planning.scale_up.unmet import MakeWay, UnmetDemand
from controller.planning.scale_up.waiting import await_freed_room, await_ignored_groups
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.templates.declared import awaits_template


def scale_up(snapshot: ClusterSnapshot, make_way: MakeWay) -> list[Decision]:
    is_loading = any(awaits_template(group.spec, snapshot.view) for group in snapshot.node_groups)
    if is_loading or not demand_of(snapshot):
        return []
    supply = Supply(snapshot)
    for demand in demand_of(snapshot):
        if isinstance(demand, SizeDemand):
            decisions = _grow_groups(snapshot, demand)
        else:
            decisions = _find_room(snapshot, supply, demand, make_way)
        if decisions:
            return decisions
    return []


def _find_room(
    snapshot: ClusterSnapshot, supply: Supply, demand: PodDemand, make_way: MakeWay
) -> list[Decision]:
    """Packs the pods onto free, promised and freed room, and buys nodes only for the rest."""
    sandbox, answers = supply.sandbox, PodAnswers(snapshot)
    if demand.placeholder_shapes:
        # Scale-down counts this room as free, and would remove a node that was bought instead.
        supply.unplace_expendable_pods()
    batches, blocked = batches_of(snapshot, supply, demand)
    for pod, reason in blocked:
        answers.decline([pod], reason)
    if blocked and demand.all_or_nothing:
        return answers.decisions()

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
        buy_cheapest_mix(planner, sandbox, uncovered)
        if not (demand.all_or_nothing and (left or planner.order.awaits_a_write)):
            change = planner.order.change(demand.motive)
        # A blocker beside a purchase may be its side effect; the next pass sees what is left.
        if not (planner.order.nodes or demand.placeholder_shapes):
            if withdrawal := make_way(UnmetDemand(snapshot, supply, batches, left)):
                return withdrawal.decisions()
            planner.explain(left, answers)
    if not change:
        # Neither a probe nor a later unit may count on nodes that were not bought.
        sandbox.rollback(covered)
        change = probe(snapshot, supply, due_a_probe)
    if not change and uncovered and demand.all_or_nothing:
        sandbox.rollback(start)
    return (change.decisions() if change else []) + answers.decisions()


def _grow_groups(snapshot: ClusterSnapshot, demand: SizeDemand) -> list[Decision]:
    candidates, _ = candidate_groups(snapshot)
    order, launches = Order.empty(snapshot), list[Decision]()
    for group, size, motive, at_once in demand.sizes:
        candidate, added = candidates.get(group.key), 0
        while candidate and group.size + added < size and not order.blocker(candidate):
            order.add(candidate, f"{group.key}:{added}")
            added += 1
        added = 0 if group.write_under_way else added
        if demand.all_or_nothing and group.size + added < size:
            return []
        if candidate and added:
            replicas = group.replicas_for(added) if at_once else group.size + added
            launches.append(order.launch(candidate, motive, replicas))
    return launches
