"""Room that placeholders hold, and whether evicted pods would take it.

The scheduler sees no placeholder. It prefers the emptiest node, which is often the very one that
holds them. Were their room then bought again, the next scan would start the same round anew.
"""

from collections.abc import Sequence
from itertools import islice

from controller.model.facts.pods import Pod
from controller.model.reason import Reason
from controller.model.reasons.capacity import WouldTakeHeldRoom
from controller.planning.demand.units import PodDemand
from controller.planning.disruption.likely_case import likely_moves
from controller.planning.scale_up.binpacking import batches_of, interchangeable, pack
from controller.planning.scale_up.supply import Supply
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.scheduling.node_rules import admits

TRIES = 2


class HeldRoom:
    """Packs the placeholders just as scale-up does, so that both agree on what is needed."""

    def __init__(self, snapshot: ClusterSnapshot, supply: Supply) -> None:
        self._supply, self._sandbox = supply, supply.sandbox
        self.by_node: dict[str, list[tuple[PodDemand, list[Pod]]]] = {}
        for demand in supply.placeholder_demand:
            start, placed = self._sandbox.mark(), dict[str, list[Pod]]()
            batches, blocked = batches_of(snapshot, supply, demand)
            left = pack(self._sandbox, batches, supply.nodes_for(demand), placed)
            record = snapshot.ledger.demand.room_of(demand.owner, demand.uid)
            is_coming = record and record.assessment.state == "coming"
            if demand.all_or_nothing and (left or blocked) and not is_coming:
                self._sandbox.rollback(start)
            else:
                for name, pods in placed.items():
                    self.by_node.setdefault(name, []).append((demand, pods))
        self._roomiest = sorted(self.by_node, key=self._real_room, reverse=True)

    def blocker(
        self, name: str, pods: list[Pod], targets: Sequence[str]
    ) -> tuple[Reason | None, int]:
        """With the work that it took. The pods must still be on their node."""
        sandbox, shapes, open_to_pods = self._sandbox, self._sandbox.view.shapes, set(targets)
        tempting = (
            node
            for node in self._roomiest
            if node in open_to_pods
            and any(admits(shapes[pod.shape], sandbox.infos[node].node) for pod in pods)
        )
        if not (tempted := [*islice(tempting, len(pods))]):
            return None, 0
        displaced, start = [held for node in tempted for held in self.by_node[node]], sandbox.mark()
        work = 2 * len(targets) * (1 + len(displaced))
        for choice in (targets, self._favoured(pods, targets, tempted)):
            for _, placeholders in displaced:
                for placeholder in placeholders:
                    sandbox.unplace(placeholder)
            self._evict(name, pods, choice)
            homeless = (d for d, held in displaced if self._has_no_room(d, held, open_to_pods))
            demand = next(homeless, None)
            sandbox.rollback(start)
            if demand:
                return WouldTakeHeldRoom(demand.motive), work
        return None, work

    def _favoured(self, pods: list[Pod], targets: Sequence[str], tempted: list[str]) -> list[str]:
        """Scores that Capstan does not play, as for soft taints, may rule out the other nodes."""
        shapes, infos = self._sandbox.view.shapes, self._sandbox.infos
        if not all((scoring := shapes[pod.shape].rules.scoring) and scoring.packs for pod in pods):
            return tempted
        return [
            name
            for name in targets
            if all(taint.effect != "PreferNoSchedule" for taint in infos[name].node.taints)
        ]

    def _evict(self, name: str, pods: list[Pod], targets: Sequence[str]) -> None:
        sandbox, by_key = self._sandbox, {pod.key: pod for pod in pods}
        moves = likely_moves(sandbox, [pods], targets, TRIES)
        sandbox.remove_node(name)
        if isinstance(moves, Reason):
            pack(sandbox, interchangeable(sandbox, pods), targets, {})
        else:
            for move in moves:
                sandbox.place(by_key[move.pod], move.node)

    def _has_no_room(self, demand: PodDemand, pods: list[Pod], targets: set[str]) -> bool:
        supply, batches = self._supply, interchangeable(self._sandbox, pods)
        nodes = [n for n in supply.nodes_for(demand) if n in targets or n in supply.promised]
        return bool(pack(self._sandbox, batches, nodes, {}))

    def _real_room(self, name: str) -> float:
        """As the scheduler sees it: the share of its CPU that real pods leave."""
        info, shapes = self._sandbox.infos[name], self._sandbox.view.shapes
        held = (shapes[pod.shape] for _, pods in self.by_node[name] for pod in pods)
        free = info.free.get("cpu", 0) + sum(shape.requests.get("cpu", 0) for shape in held)
        return free / max(1, info.node.allocatable.get("cpu", 0))
