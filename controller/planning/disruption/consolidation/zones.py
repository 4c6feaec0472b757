"""Keeps zones balanced: each keeps the cores for its own pods, or for an even share of all."""

from collections import Counter
from collections.abc import Iterable

from controller.model.facts.nodes import Node
from controller.model.names import ZONE_LABEL
from controller.model.reasons.consolidation import ZoneNeedsRoom
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.members import MemberState
from controller.planning.snapshot.pods import is_empty


class Zones:
    def __init__(self, snapshot: ClusterSnapshot) -> None:
        self._cores, load = Counter[str](), Counter[str]()
        reserved = snapshot.ledger.changes.reserved_nodes()
        for name, (group, member) in snapshot.membership.items():
            node = member.node
            if node and not group.spec.excluded and member.state is MemberState.USABLE:
                zone = node.labels.get(ZONE_LABEL, "")
                # What another replacement may take away is not counted on.
                self._cores[zone] += 0 if name in reserved else _cores(node)
                if zone and not is_empty(snapshot, node):
                    load[zone] += snapshot.view.requested(name).get("cpu", 0)
        share = load.total() // max(1, len(load))
        self._least = {zone: min(cpu, share) for zone, cpu in load.items()} if len(load) > 1 else {}

    def blocker(self, old: Iterable[Node], new: Iterable[Node]) -> ZoneNeedsRoom | None:
        if not self._least:
            return None
        change = Counter[str]()
        for sign, nodes in ((-1, old), (1, new)):
            for node in nodes:
                change[node.labels.get(ZONE_LABEL, "")] += sign * _cores(node)
        for zone, cores in change.items():
            if cores < 0 and self._cores[zone] + cores < self._least.get(zone, 0):
                return ZoneNeedsRoom(zone)
        return None


def _cores(node: Node) -> int:
    return node.allocatable.get("cpu", 0)
