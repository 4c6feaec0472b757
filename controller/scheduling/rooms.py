"""Turns nodes and pods of a sandbox into the plain numbers that scoring.py works on."""

from collections import Counter
from collections.abc import Hashable, Iterable

from controller.model.facts.nodes import Node
from controller.model.facts.pods import Pod, Shape
from controller.model.facts.selectors import PodTerm
from controller.model.names import HOSTNAME_LABEL
from controller.scheduling.sandbox import Sandbox
from controller.scheduling.scoring import PodKind, Room


def domains(shape: Shape, node: Node) -> tuple[tuple[str, str | None], ...]:
    """The node's zone and the like, as far as the pod's rules about other pods go by them."""
    keys = sorted({term.topology_key for term in shape.pod_terms()} - {HOSTNAME_LABEL})
    return tuple((key, node.labels.get(key)) for key in keys)


def separates_own_kind(term: PodTerm, shape: Shape) -> bool:
    by_node = term.topology_key == HOSTNAME_LABEL
    return bool(by_node and term.selector and term.selector.matches(shape.labels))


class Rooms:
    """For pods that are on a node now, and these other nodes. Leaves the sandbox as it was."""

    def __init__(self, sandbox: Sandbox, pods: Iterable[Pod], names: list[str]) -> None:
        self._sandbox = sandbox
        self._names = names
        self._homes: dict[Hashable, tuple[Pod, set[str]]] = {}
        """A pod of each class that passes the same filters, and the nodes on which it does."""
        self.kinds: dict[str, PodKind] = {}
        """By pod."""
        shapes, alike = sandbox.view.shapes, dict[Hashable, list[Pod]]()
        for pod in pods:
            where = domains(shapes[pod.shape], sandbox.infos[pod.node].node)
            alike.setdefault((sandbox.equivalence_key(pod), where), []).append(pod)
        requested = {name for each in alike.values() for name in shapes[each[0].shape].requests}
        self._others = sorted(requested - {"cpu", "memory"})
        for key, each in alike.items():
            self.kinds |= dict.fromkeys((pod.key for pod in each), self._kind(key, each[0]))

    def room(self, name: str) -> Room:
        info = self._sandbox.infos[name]
        cpus, memory = (max(1, info.node.allocatable.get(each, 0)) for each in ("cpu", "memory"))
        free = [max(0, info.free.get(each, 0)) for each in ("cpu", "memory", *self._others)]
        workloads = Counter(shape.controller for shape in info.shapes())
        return Room(name, free[0], free[1], tuple(free[2:]), (cpus, memory), workloads)

    def new_room(self, name: str) -> Room | None:
        """For an empty node that has been added since. None if it suits none of the pods.

        A pod that counts its peers by zone is given only its own zone, which changes no count.
        """
        sandbox, is_useful = self._sandbox, False
        for pod, homes in self._homes.values():
            shape = sandbox.view.shapes[pod.shape]
            here, there = (domains(shape, sandbox.infos[each].node) for each in (pod.node, name))
            needs_neighbour = any(term.topology_key == HOSTNAME_LABEL for term in shape.affinity)
            if here == there and not needs_neighbour and self._passes(pod, name, local=True):
                homes.add(name)
                is_useful = True
        return self.room(name) if is_useful else None

    def _kind(self, key: Hashable, pod: Pod) -> PodKind:
        sandbox, shape = self._sandbox, self._sandbox.view.shapes[pod.shape]
        homes: set[str] = set()
        if not sandbox.pod_blocker(pod):
            state = sandbox.prefilter(pod)
            key = key if state.local or state.relational else id(state.admission)
            if key not in self._homes:
                mark = sandbox.mark()
                sandbox.unplace(pod)
                self._homes[key] = pod, {name for name in self._names if self._passes(pod, name)}
                sandbox.rollback(mark)
            homes = self._homes[key][1]
        apart = any(separates_own_kind(term, shape) for term in shape.anti_affinity)
        cpu, memory, *others = (shape.requests.get(n, 0) for n in ("cpu", "memory", *self._others))
        apart |= bool(shape.host_ports)
        return PodKind(shape.controller, cpu, memory, tuple(others), homes, apart)

    def _passes(self, pod: Pod, name: str, *, local: bool = False) -> bool:
        state, info = self._sandbox.prefilter(pod), self._sandbox.infos[name]
        checks = (state.admission, *state.local, *(() if local else state.relational))
        is_known = not self._sandbox.view.unreadable_by_node[name]
        return is_known and all(check.allows(info) for check in checks)
