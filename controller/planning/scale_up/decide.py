"""The scale-up half of a planning pass.

Units of demand are taken in order, and the first that leads to a purchase or answers a pod ends the
pass; the loop then plans again at once. All units share one Supply, so no two count on one room.
"""

from typing import NamedTuple

from controller.model.change import CapacityChange
from controller.model.event import Decision
from controller.model.events.demand import RoomAssessed, RoomState
from controller.model.reason import Reason
from controller.model.reasons.capacity import NoFreeRoom
from controller.planning.demand.sources import demand_of
from controller.planning.demand.units import PodDemand, SizeDemand
from controller.planning.limits.sizes import wave_room
from controller.planning.limits.totals import BOOTING
from controller.planning.scale_up.answers import PodAnswers
from controller.planning.scale_up.binpacking import Batch, batches_of, cover
from controller.planning.scale_up.cheapest import buy_cheapest_mix
from controller.planning.scale_up.grpc_expander import AwaitingExpander
from controller.planning.scale_up.order import Order, candidate_groups
from controller.planning.scale_up.planner import ScaleUpPlanner
from controller.planning.scale_up.probes import answer_fitting_pods, probe
from controller.planning.scale_up.retries import premature_nodes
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
    supply, assessments = Supply(snapshot), list[Decision]()
    for demand in demand_of(snapshot):
        try:
            if isinstance(demand, SizeDemand):
                decisions = _grow_groups(snapshot, demand)
            elif demand.placeholder_shapes:
                outcome = _hold_room(snapshot, supply, demand)
                assessments += filter(None, [_assessment(snapshot, demand, outcome)])
                decisions = outcome.change.decisions() if outcome.change else []
            else:
                decisions = _place_pods(snapshot, supply, demand, make_way)
        except AwaitingExpander as waiting:
            return [*assessments, *filter(None, [waiting.question])]
        if decisions:
            return assessments + decisions
    return assessments


def _place_pods(
    snapshot: ClusterSnapshot, supply: Supply, demand: PodDemand, make_way: MakeWay
) -> list[Decision]:
    """Packs the pods onto free, promised and freed room, and buys nodes only for the rest."""
    sandbox, answers = supply.sandbox, PodAnswers(snapshot)
    batches, blocked = batches_of(snapshot, supply, demand)
    for pod, reason in blocked:
        answers.decline([pod], reason)
    placed, uncovered = cover(supply, batches, supply.nodes_for(demand))
    for name, upcoming in supply.promised.items():
        answers.cover(placed.pop(name, []), upcoming)
    due_a_probe = answer_fitting_pods(snapshot, supply, placed, answers)
    uncovered = await_ignored_groups(snapshot, uncovered, answers)
    uncovered = await_freed_room(snapshot, supply, uncovered, answers)
    covered, change = sandbox.mark(), None
    if uncovered:
        planner = ScaleUpPlanner(snapshot, supply)
        left = _order_nodes(planner, supply, uncovered)
        order, premature = planner.order, premature_nodes(supply, planner.order)
        unmet = UnmetDemand(snapshot, supply, batches, left)
        if not order.nodes and (withdrawal := make_way(unmet)):
            return withdrawal.decisions()
        # A blocker beside a purchase may be its side effect; the next pass sees what is left.
        if len(order.nodes) == len(premature):
            planner.explain(left, answers)
        for name, reason in premature.items():
            answers.decline(order.drop(name), reason)
        change = order.change(demand.motive)
        for pods, limit in order.later_waves():
            answers.decline(pods, limit)
    if not change:
        # Neither a probe nor a later unit may count on nodes that were not bought.
        sandbox.rollback(covered)
        change = probe(snapshot, supply, due_a_probe)
    return (change.decisions() if change else []) + answers.decisions()


class _Outcome(NamedTuple):
    state: RoomState
    change: CapacityChange | None = None
    blocker: Reason | None = None


def _hold_room(snapshot: ClusterSnapshot, supply: Supply, demand: PodDemand) -> _Outcome:
    """The same for placeholders, which get no answers and no probes."""
    # Scale-down counts this room as free, and would remove a node that was bought instead.
    supply.unplace_expendable_pods()
    batches, blocked = batches_of(snapshot, supply, demand)
    if blocked:
        return _Outcome("short", blocker=blocked[0][1])
    sandbox, start = supply.sandbox, supply.sandbox.mark()
    placed, uncovered = cover(supply, batches, supply.nodes_for(demand))
    if not uncovered and supply.promised.keys().isdisjoint(placed):
        return _Outcome("held")
    unheard = PodAnswers(snapshot)
    uncovered = await_ignored_groups(snapshot, uncovered, unheard)
    if not demand.group:
        uncovered = await_freed_room(snapshot, supply, uncovered, unheard)
    if not uncovered:
        return _Outcome("coming")
    covered = sandbox.mark()
    if demand.buys:
        outcome = _buy_room(snapshot, supply, demand, uncovered)
    else:
        outcome = _Outcome("short", blocker=NoFreeRoom(sum(map(len, uncovered))))
    sandbox.rollback(start if demand.all_or_nothing and outcome.blocker else covered)
    return outcome


def _buy_room(
    snapshot: ClusterSnapshot, supply: Supply, demand: PodDemand, batches: list[Batch]
) -> _Outcome:
    start, planner = supply.sandbox.mark(), ScaleUpPlanner(snapshot, supply, demand.group)
    left, order = _order_nodes(planner, supply, batches), planner.order
    if left and demand.all_or_nothing and snapshot.settings.max_booting_machines:
        # That limit only spreads a purchase over waves. The first is bought if all can follow.
        supply.sandbox.rollback(start)
        planner = ScaleUpPlanner(snapshot, supply, demand.group)
        planner.order.allowance.ignore(BOOTING)
        left = planner.add_nodes(batches)
    if left and (demand.all_or_nothing or not order.nodes):
        return _Outcome("short", blocker=planner.blocker(left[0][0]))
    for name in () if demand.all_or_nothing else premature_nodes(supply, order):
        order.drop(name)
    waits = demand.all_or_nothing and order.awaits_a_write
    return _Outcome("coming", None if waits else order.change(demand.motive))


def _order_nodes(planner: ScaleUpPlanner, supply: Supply, batches: list[Batch]) -> list[Batch]:
    """Returns the pods that are left."""
    left = planner.add_nodes(batches)
    drop_needless_nodes(supply.sandbox, planner.order, batches)
    buy_cheapest_mix(planner, supply.sandbox, batches)
    return left


def _assessment(
    snapshot: ClusterSnapshot, demand: PodDemand, outcome: _Outcome
) -> RoomAssessed | None:
    """Each refusal of an all-or-nothing unit is logged, since its backoff goes by those."""
    record = snapshot.ledger.demand.room_of(demand.owner, demand.uid)
    if not demand.uid:
        return None
    if record and record.assessment.state == outcome.state:
        is_news = outcome.blocker and outcome.blocker.is_news(record.assessment.blocker)
        if not (is_news or (outcome.blocker and demand.all_or_nothing)):
            return None
    return RoomAssessed(demand.owner, demand.uid, demand.motive, outcome.state, outcome.blocker)


def _grow_groups(snapshot: ClusterSnapshot, demand: SizeDemand) -> list[Decision]:
    candidates, _ = candidate_groups(snapshot)
    order, launches = Order.empty(snapshot), list[Decision]()
    for group, size, motive, at_once in demand.sizes:
        candidate, added = candidates.get(group.key), 0
        wanted = 0 if group.write_under_way else wave_room(group, size - group.size)
        while candidate and added < wanted and not order.blocker(candidate):
            order.add(candidate, f"{group.key}:{added}")
            added += 1
        if candidate and added:
            replicas = group.replicas_for(added) if at_once else group.size + added
            launches.append(order.launch(candidate, motive, replicas))
    return launches
