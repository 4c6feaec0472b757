"""How far replicas may be lowered without Cluster API taking a Machine that we did not choose.

The planner asks before it decides. The removal asks again, of the live objects, before it
deletes and before it decrements.
"""

from collections.abc import Iterable, Sequence

from controller.model.facts.groups import Group
from controller.model.facts.machines import Machine, MachineSet
from controller.model.reason import Reason
from controller.model.reasons import limits as reasons
from controller.planning.limits import reverts
from controller.planning.snapshot.members import MemberState
from controller.planning.snapshot.node_group import NodeGroup


def floor_blocker(
    group: NodeGroup, victims: Sequence[Machine], vacancies: int = 0
) -> Reason | None:
    """Why these Machines and empty slots may not go, on top of the removals under way."""
    if unreadable := group.unreadable_object:
        return unreadable
    chosen, undone = {victim.key for victim in victims}, group.record.restorations
    if undone and chosen.isdisjoint(each.key for each in group.having(MemberState.USABLE)):
        # A Machine that does not work may be in the way of pods, or come as a second node.
        undone = undone.without_pause()
    # Here and not among the reasons to keep a node, which would restart its idle timer.
    if contested := reverts.blocker(undone, group.clock):
        return contested
    trial = reverts.trial(undone, group.clock)
    if trial and len(victims) + vacancies + group.size - group.target > 1:
        return trial
    staying = [
        member.machine
        for member in group.members
        if member.machine and member.key not in chosen and not group.has_left(member.machine)
    ]
    return floor_breach(
        group.spec,
        replicas=group.target,
        rolling=group.is_rolling,
        current_set=group.current_set.key if group.current_set else "",
        staying=staying,
        victims=victims,
        vacancies=vacancies,
    )


def floor_breach(
    group: Group,
    *,
    replicas: int,
    rolling: bool,
    current_set: str,
    staying: Sequence[Machine],
    victims: Sequence[Machine],
    vacancies: int = 0,
) -> Reason | None:
    """Why `replicas` may not be lowered by one for each victim and each vacancy.

    `staying` holds the group's Machines that are neither victims nor otherwise on their way out.
    """
    after = replicas - len(victims) - vacancies
    if after < group.minimum:
        return reasons.WouldUndercutMinimum(after, group.minimum)
    if blocker := _pool_blocker(group, replicas) if victims else None:
        return blocker
    # Only a rolling update keeps more Machines than replicas. Anywhere else a surplus is deleted.
    kept = _kept_in_rollout(staying, current_set) if rolling else len(staying)
    if after < kept:
        return reasons.BelowFloor(after, kept)
    # A slot may hold an instance that is not reported yet, and then any instance could go.
    if vacancies and group.kind == "MachinePool" and (group.provider_ids or staying or victims):
        return reasons.ProviderWouldChoose()
    if rolling and (vacancies or not all(victim.available for victim in victims)):
        # With 4 replicas, 3 available and none allowed to be unavailable, the rollout waits.
        # At 3 it still does. At 2 it is free to take one of the three.
        available = sum(each.available for each in staying)
        allowed = _max_unavailable(group, after)
        if after - allowed < available:
            return reasons.RolloutWouldSpendSlack(after, allowed, available)
    return None


def _pool_blocker(group: Group, replicas: int) -> Reason | None:
    """Why a MachinePool is not sure to lose the Machine that we choose."""
    if group.kind != "MachinePool":
        return None
    if not group.honours_marks:
        return reasons.PoolOnlyGrows()
    instances = len(group.provider_ids)
    return reasons.DecrementUnconfirmed(instances, replicas) if instances > replicas else None


def loose_ranking(sets: Iterable[MachineSet]) -> reasons.OrderNeedsNewerClusterApi | None:
    loose = (found.key for found in sets if found.replicas and found.ranks_loosely)
    return next(map(reasons.OrderNeedsNewerClusterApi, loose), None)


def _kept_in_rollout(staying: Sequence[Machine], current_set: str) -> int:
    """The current set is cut to the replicas too, and its Machines may have booted by then."""
    working = sum(each.available or each.updating for each in staying)
    return max(working, sum(each.owner == current_set for each in staying))


def _max_unavailable(group: Group, replicas: int) -> int:
    unavailable = _hundredths(group.max_unavailable, replicas) // 100
    # A rollout that could neither surge nor take a Machine down is allowed one unavailable.
    if not unavailable and not _hundredths(group.max_surge, replicas):
        unavailable = 1
    return min(unavailable, replicas)


def _hundredths(amount: int | str, replicas: int) -> int:
    return amount * 100 if isinstance(amount, int) else int(amount.rstrip("%")) * replicas
