"""The scale-up half of a planning pass."""

from collections import Counter
from collections.abc import Iterable, Iterator

from controller.model.event import Decision
from controller.model.events.scale_up import MOST_PODS_NAMED, Load, ScaleUpDecided
from controller.model.facts.pods import Pod
from controller.model.reason import Reason
from controller.model.reasons.demand import BelowMinimum, NoRoomForPods, PoolWasEdited
from controller.model.reasons.limits import ForGroup
from controller.model.reasons.scale_up import NoGroupCanHelp, SchedulerDisagrees
from controller.planning.demand.pending_pods import Batch, evidence, gather, pending_pods
from controller.planning.scale_up.aside import await_ignored_groups
from controller.planning.scale_up.binpacking import cover
from controller.planning.scale_up.freed_room import await_freed_room
from controller.planning.scale_up.give_back import give_back
from controller.planning.scale_up.planner import ScaleUpPlanner
from controller.planning.scale_up.probes import Suspects, judge_fitting
from controller.planning.scale_up.supply import Supply
from controller.planning.scale_up.verdicts import Verdicts
from controller.planning.scale_up.withdrawal import withdrawal
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.templates.template import templates_of

MOST_OBSTACLES_TOLD = 10_000
"""In one pass, with one for each group and kind of pod. The next pass goes on."""
_MOST_REASON_CHARACTERS = 2**20


def scale_up(snapshot: ClusterSnapshot) -> list[Decision]:
    if any(templates_of(snapshot).is_loading(group.spec) for group in snapshot.node_groups):
        return []
    decisions = _meet_demand(snapshot) if pending_pods(snapshot.view, snapshot.settings) else []
    if snapshot.settings.enforce_node_group_min_size and not decisions:
        decisions = [*_enforce_minimum(snapshot)]
    return decisions or [*_sample_edited_pool(snapshot)]


def _meet_demand(snapshot: ClusterSnapshot) -> list[Decision]:
    supply, verdicts = Supply(snapshot), Verdicts(snapshot)
    demand = gather(snapshot, supply)
    for pod, reason in demand.dismissed:
        verdicts.decline([pod], reason)

    placed, uncovered = cover(supply, demand.batches)
    for name, arrival in supply.promised.items():
        verdicts.cover(placed.pop(name, []), arrival)
    suspects = judge_fitting(snapshot, supply, placed, verdicts)

    uncovered = await_ignored_groups(snapshot, uncovered, verdicts)
    uncovered = await_freed_room(snapshot, supply, uncovered, verdicts)

    intents: list[Decision] = []
    if uncovered:
        purchase = ScaleUpPlanner(snapshot, supply)
        refused = purchase.buy(uncovered)
        give_back(snapshot.view, supply.sandbox, purchase.basket, uncovered)
        intents += _intents(snapshot, purchase, NoRoomForPods())
        # A refusal beside a purchase may be its side effect; the next pass sees what is left.
        if not purchase.basket.nodes:
            if withdrawn := withdrawal(snapshot, supply, demand.batches, refused):
                return [withdrawn]
            _refuse(purchase, refused, verdicts)
    if suspects and not intents:
        intents += _probe(snapshot, supply, suspects)
    return [*intents, *verdicts.decisions()]


def _refuse(purchase: ScaleUpPlanner, refused: list[Batch], verdicts: Verdicts) -> None:
    told = 0
    for batch in refused:
        if told < MOST_OBSTACLES_TOLD and verdicts.is_news(
            batch, purchase.gist_of_refusal(batch[0])
        ):
            reason = NoGroupCanHelp(_abridged(purchase.obstacles(batch[0])))
            told += len(reason.groups) if verdicts.is_news(batch, reason.gist()) else 0
            verdicts.decline(batch, reason)


def _probe(snapshot: ClusterSnapshot, supply: Supply, due: list[Suspects]) -> list[ScaleUpDecided]:
    """For the first pods that some group can take."""
    purchase = ScaleUpPlanner(snapshot, supply)
    for suspects in due:
        start = supply.sandbox.mark()
        for pod, _ in suspects:
            supply.sandbox.unplace(pod)
        purchase.buy([[pod for pod, _ in suspects]])
        if purchase.basket.nodes:
            pod, node = suspects[0]
            return [
                *_intents(snapshot, purchase, SchedulerDisagrees(node, pod.unschedulable or ""))
            ]
        supply.sandbox.rollback(start)
    return []


def _enforce_minimum(snapshot: ClusterSnapshot) -> Iterator[ScaleUpDecided]:
    short = [group for group in snapshot.node_groups if group.size < group.spec.minimum]
    if not short:
        return
    purchase = ScaleUpPlanner(snapshot, Supply(snapshot))
    for group in short:
        seller = purchase.sellers.get(group.key)
        added = 0
        while seller and group.size + added < group.spec.minimum:
            if purchase.basket.refusal(seller):
                break
            purchase.basket.add(seller, f"{group.key}:{added}")
            added += 1
        if added and not group.write_under_way:
            motive = BelowMinimum(group.spec.minimum)
            yield _intent(snapshot, purchase, group.key, motive, group.size + added)


def _sample_edited_pool(snapshot: ClusterSnapshot) -> Iterator[ScaleUpDecided]:
    """One node for each edit, and in one pool at a time."""
    edited = [group for group in snapshot.node_groups if group.record.edited]
    verdicts = snapshot.state.ledger.growth.answers.values() if edited else ()
    if not any(verdict.gist[0] == NoGroupCanHelp.__name__ for verdict in verdicts):
        return
    if any(not promise.broken for group in edited for promise in group.record.promises):
        return
    purchase = ScaleUpPlanner(snapshot, Supply(snapshot))
    for group in edited:
        seller = purchase.sellers.get(group.key)
        learns = group.settings.template_source == "auto"
        if seller and learns and not (group.write_under_way or purchase.basket.refusal(seller)):
            purchase.basket.add(seller, f"{group.key}:0")
            yield _intent(snapshot, purchase, group.key, PoolWasEdited(), group.replicas_for(1))
            return


def _intents(
    snapshot: ClusterSnapshot, purchase: ScaleUpPlanner, motive: Reason
) -> Iterator[ScaleUpDecided]:
    for key, count in purchase.basket.counts.items():
        group = snapshot.groups[key]
        # Its pods wait the moment that the earlier write takes, rather than go to a worse group.
        if count and not group.write_under_way:
            yield _intent(snapshot, purchase, key, motive, group.replicas_for(count))


def _intent(
    snapshot: ClusterSnapshot, purchase: ScaleUpPlanner, key: str, motive: Reason, replicas: int
) -> ScaleUpDecided:
    seller, basket = purchase.sellers[key], purchase.basket
    node_group = seller.group
    nodes = [basket.placed.get(name, []) for name, group in basket.nodes.items() if group == key]
    rejected = purchase.rejected.get(key, ())
    return ScaleUpDecided(
        group=key,
        group_uid=node_group.spec.uid,
        group_generation=node_group.generation,
        replicas_before=node_group.size,
        replicas_after=replicas,
        nodes=tuple(_loads(pods) for pods in nodes),
        pods=evidence([pod for pods in nodes for pod in pods][:MOST_PODS_NAMED], snapshot.view),
        motive=motive,
        template_source=seller.template.source,
        rejected=_abridged(other for other in rejected if other.group != key),
        deadline=snapshot.now + node_group.settings.max_node_provision_time,
        dry_run=snapshot.settings.dry_run,
    )


def _abridged(reasons: Iterable[ForGroup]) -> tuple[ForGroup, ...]:
    """Each may quote the same long rule of a pod, and together they must fit into one event."""
    kept, characters = [], 0
    for reason in reasons:
        kept.append(reason)
        if (characters := characters + len(repr(reason))) > _MOST_REASON_CHARACTERS:
            break
    return tuple(kept)


def _loads(pods: list[Pod]) -> tuple[Load, ...]:
    return tuple(Load(*item) for item in Counter(pod.shape for pod in pods).items())
