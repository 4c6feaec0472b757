"""One sample node from a MachinePool whose template was edited, while some pod fits no group.

The pool's old nodes do not show what it offers now. Learning from the new one ends this demand.
"""

from collections.abc import Iterator

from controller.model.reasons.demand import PoolWasEdited
from controller.model.reasons.scale_up import NoGroupCanHelp
from controller.planning.demand.units import GroupSize, SizeDemand
from controller.planning.snapshot.cluster import ClusterSnapshot


def edited_pool_demand(snapshot: ClusterSnapshot) -> Iterator[SizeDemand]:
    """Each pool is a unit of its own, so that only one is sampled at a time."""
    edited = [group for group in snapshot.node_groups if group.record.edited]
    answers = snapshot.ledger.growth.answers.values() if edited else ()
    if not any(answer.gist[0] == NoGroupCanHelp.__name__ for answer in answers):
        return
    if any(not promise.broken for group in edited for promise in group.record.promises):
        return
    for group in edited:
        if group.settings.template_source == "auto":
            yield SizeDemand([GroupSize(group, group.size + 1, PoolWasEdited(), at_once=True)])
