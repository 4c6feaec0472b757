"""A pod's claims: whether they can be used at all, and which volumes they would get."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from controller.model.facts.nodes import Node
from controller.model.facts.pods import Pod
from controller.model.facts.selectors import NodeTerm, Selector
from controller.model.facts.storage import Claim, StorageCapacity, StorageClass, Volume
from controller.model.reason import Reason
from controller.model.reasons.fit import ClaimInUse, ClaimProblem, ClaimUnusable
from controller.scheduling.layout import Layout
from controller.state.shape_index import SelectorIndex


@dataclass(frozen=True, slots=True)
class Binding:
    """What placing a pod settled for a claim that was waiting for one."""

    node: str
    volume: str
    """Empty if one is to be made."""


def reach(volume: Volume) -> tuple[NodeTerm, ...]:
    """The scheduler ignores `matchFields` here, so a term with nothing else admits any node."""
    terms = volume.node_affinity
    if any(term.fields.requirements and not term.labels.requirements for term in terms):
        return ()
    return tuple(NodeTerm(term.labels) for term in terms)


class Claims:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.view = view = layout.view
        self.claims, self.volumes = view.all(Claim), view.all(Volume)
        self.classes = view.all(StorageClass)
        self.bindings: dict[str, Binding] = {}
        self._taken: set[str] = set()
        self._suitable: dict[Claim, SelectorIndex[tuple[str, NodeTerm | None]]] = {}
        self._capacities: dict[str, SelectorIndex[StorageCapacity]] = {}

    def blocker(self, pod: Pod) -> Reason | None:
        for key in pod.claims:
            if problem := self._problem(pod, key):
                return ClaimUnusable(key, problem)
            if "ReadWriteOncePod" in self.claims[key].access_modes and (
                others := self.other_users(pod, key)
            ):
                return ClaimInUse(key, min(others))
        return None

    def other_users(self, pod: Pod, key: str) -> list[str]:
        """The other pods with this claim that are on a node."""
        return [
            other.key
            for other in self.view.pods_by_claim[key].values()
            if other.key != pod.key and self._layout.where(other) in self._layout.nodes
        ]

    def waiting(self, pod: Pod) -> list[Claim]:
        """Its claims that are bound once a node is chosen, smallest first as the scheduler does."""
        claims = (self.claims.get(key) for key in pod.claims)
        return sorted((c for c in claims if c and self._waits(c)), key=lambda c: c.size_bytes)

    def selected_node(self, claim: Claim) -> str:
        binding = self.bindings.get(claim.key)
        return binding.node if binding and not binding.volume else claim.selected_node

    def match(self, waiting: Sequence[Claim], node: Node) -> Iterator[tuple[Claim, str]]:
        """Each claim with the existing volume that it would get on the node, if any."""
        chosen: set[str] = set()
        for claim in waiting:
            volume = "" if self.selected_node(claim) else self._best_volume(claim, node, chosen)
            chosen.add(volume)
            yield claim, volume

    def bind(self, key: str, binding: Binding | None) -> None:
        if previous := self.bindings.pop(key, None):
            self._taken.discard(previous.volume)
        if binding:
            self.bindings[key] = binding
            self._taken.add(binding.volume)

    def capacities(self, storage_class: str, node: Node) -> list[int]:
        """The largest volume that each pool within the node's reach can make."""
        if storage_class not in self._capacities:
            index = self._capacities[storage_class] = SelectorIndex()
            for capacity in self.view.capacities_by_class[storage_class].values():
                if capacity.nodes:
                    index.add(capacity.nodes, capacity)
        return [
            capacity.largest_bytes
            for capacity in self._capacities[storage_class].candidates(node.labels)
            if capacity.nodes and capacity.nodes.matches(node.labels)
        ]

    def equivalence_key(self, pod: Pod) -> Hashable:
        """Equal for pods whose claims differ in name only, as in a StatefulSet."""
        return tuple(self._claim_equivalence_key(pod, key) for key in pod.claims)

    def _claim_equivalence_key(self, pod: Pod, key: str) -> Hashable:
        if self._problem(pod, key):
            return (key, pod.key if key in pod.ephemeral_claims else "")
        claim = self.claims[key]
        if len(self.view.pods_by_claim[key]) > 1:
            return key
        if claim.bound:
            volume = self.volumes[claim.volume]
            return (volume.driver, volume.node_affinity, volume.zones)
        if self.view.volumes_by_claim[key]:
            return key
        return (_request_of(claim), claim.selected_node)

    def _waits(self, claim: Claim) -> bool:
        storage_class = self.classes.get(claim.storage_class)
        return not claim.volume and storage_class is not None and storage_class.waits_for_pod

    def _problem(self, pod: Pod, key: str) -> ClaimProblem | None:
        claim = self.claims.get(key)
        if claim is None:
            return "missing"
        if claim.lost:
            return "lost"
        if claim.deleting:
            return "deleting"
        if key in pod.ephemeral_claims and claim.owner_uid != pod.uid:
            return "foreign"
        if claim.bound:
            return None if claim.volume in self.volumes else "no-volume"
        return None if self._waits(claim) else "unbound"

    def _best_volume(self, claim: Claim, node: Node, chosen: set[str]) -> str:
        if reserved := self._reserved(claim):
            terms = reach(reserved)
            within = not terms or any(term.matches(node.key, node.labels) for term in terms)
            return reserved.key if within else ""
        found = [
            (self.volumes[name].size_bytes, name)
            for name, term in self._suitable_volumes(claim).candidates(node.labels)
            if name not in self._taken and name not in chosen
            if term is None or term.matches(node.key, node.labels)
        ]
        return min(found)[1] if found else ""

    def _reserved(self, claim: Claim) -> Volume | None:
        if binding := self.bindings.get(claim.key):
            return self.volumes[binding.volume]
        for volume in self.view.volumes_by_claim[claim.key].values():
            if volume.claim_uid in ("", claim.uid) and _can_hold(volume, claim):
                return volume
        return None

    def _suitable_volumes(self, claim: Claim) -> SelectorIndex[tuple[str, NodeTerm | None]]:
        request = _request_of(claim)
        if request not in self._suitable:
            index = self._suitable[request] = SelectorIndex()
            for volume in self.view.volumes_by_claim[""].values():
                if _can_hold(volume, claim) and _is_offered(volume, claim):
                    for term in reach(volume) or (None,):
                        index.add(term.labels if term else Selector(), (volume.key, term))
        return self._suitable[request]


def _request_of(claim: Claim) -> Claim:
    return replace(claim, key="", uid="", owner_uid="", selected_node="")


def _can_hold(volume: Volume, claim: Claim) -> bool:
    """All that is asked of a volume that is reserved for the claim."""
    return (
        volume.size_bytes >= claim.size_bytes
        and volume.storage_class == claim.storage_class
        and volume.block == claim.block
        and volume.attributes_class == claim.attributes_class
        and not volume.deleting
    )


def _is_offered(volume: Volume, claim: Claim) -> bool:
    return (
        volume.available
        and claim.selector.matches(volume.labels)
        and set(claim.access_modes) <= set(volume.access_modes)
    )
