"""Takes back the slots behind deleting Machines, once we have bought past those Machines.

Each would become a second node for the same pods as soon as the deletion ends.
"""

from collections.abc import Iterator

from controller.model.reasons.promises import SlotBlocked, SlotOvertaken
from controller.planning.disruption.method import Method, TakeBack
from controller.planning.disruption.take_back import taken_back_in_dry_run, unused_part
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.members import MemberState
from controller.planning.snapshot.node_group import NodeGroup
from controller.planning.snapshot.pods import is_empty


class OvertakenSlots(Method):
    urgent = True

    def take_back(self, snapshot: ClusterSnapshot, group: NodeGroup) -> Iterator[TakeBack]:
        promises = group.record.promises
        blocked = [p for p in promises if isinstance(p.held, SlotBlocked) and not p.nodes]
        if not blocked or not _has_bought_past_deletions(snapshot, group):
            return
        counted_on = {each.gist[0] for each in snapshot.ledger.growth.answers.values()}
        for promise in blocked:
            is_spare = not promise.broken and f"#{promise.id}" not in counted_on
            if is_spare and not taken_back_in_dry_run(snapshot, group, promise):
                yield unused_part(snapshot, group, promise, SlotOvertaken())


def _has_bought_past_deletions(snapshot: ClusterSnapshot, group: NodeGroup) -> bool:
    grown = group.record.grown
    if not grown or group.is_split or group.spec.kind == "MachinePool":
        return False
    if group.slots(group.replicas).open:
        return False
    # A victim of ours takes its slot with it. Any other Machine that leaves later needs one.
    ours = {v.machine for each in group.removals if not each.intent.replace for v in each.victims}
    for member in group.having(MemberState.LEAVING):
        began = member.machine and member.machine.deleting
        is_later = member.key not in ours and (not began or began > grown)
        if is_later or (member.node and not is_empty(snapshot, member.node)):
            return False
    return True
