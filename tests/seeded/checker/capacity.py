"""Which pods fit where, for the pods that ask for nothing but cpu, memory and labels."""

from dataclasses import dataclass

from controller.simulation.documents import dig, is_finished, labels_of, name_of, owner_keys
from controller.simulation.selectors import selects

_UNITS = {"m": 1e-3, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
_RULES = ("affinity", "topologySpreadConstraints", "volumes", "runtimeClassName", "initContainers")


def _amount(text):
    for suffix, factor in _UNITS.items():
        if text.endswith(suffix):
            return float(text.removesuffix(suffix)) * factor
    return float(text)


def millicores(amounts):
    return round(1000 * _amount(str(amounts.get("cpu", 0))))


def memory(amounts):
    return _amount(str(amounts.get("memory", 0)))


def requests(pod):
    return dig(pod["spec"]["containers"][0], "resources.requests", {})


def cpu_of(pod):
    return millicores(requests(pod))


def is_plain(pod):
    spec = pod["spec"]
    containers = spec["containers"]
    simple = len(containers) == 1 and not containers[0].get("ports")
    return simple and requests(pod).keys() <= {"cpu", "memory"} and not any(map(spec.get, _RULES))


def is_daemon(pod):
    return bool(owner_keys(pod, "DaemonSet"))


def is_pending(pod):
    return not dig(pod, "spec.nodeName") and not is_finished(pod)


def repels(pod, other):
    path = "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution"
    return any(selects(term["labelSelector"], labels_of(other)) for term in dig(pod, path, ()))


@dataclass(frozen=True)
class Room:
    """A node without taints, and what is left on it."""

    name: str
    labels: dict
    millicores: int
    memory: float
    pods: int

    @classmethod
    def of(cls, name, labels, allocatable, residents):
        return cls(
            name,
            labels,
            millicores(allocatable) - sum(map(cpu_of, residents)),
            memory(allocatable) - sum(memory(requests(pod)) for pod in residents),
            int(allocatable["pods"]) - len(residents),
        )

    def takes(self, pod):
        is_wanted = dig(pod, "spec.nodeSelector", {}).items() <= self.labels.items()
        return is_wanted and cpu_of(pod) <= self.millicores and memory(requests(pod)) <= self.memory


def infrastructure_of(history, group):
    reference = dig(group, "spec.template.spec.infrastructureRef")
    return history.get(f"{reference['kind']}/{group['metadata']['namespace']}/{reference['name']}")


def node_design_of(history, group):
    """What its nodes turn out to be."""
    template = dig(infrastructure_of(history, group), "spec.template")
    return dig(template, "spec.node") or dig(template, "node")


def new_room(history, group):
    """That of the group's next node, or None if it would be tainted."""
    node = node_design_of(history, group)
    if node is None or node["taints"] or dig(group, "spec.template.spec.taints"):
        return None
    daemons = [each["spec"]["template"] for each in history.all("DaemonSet")]
    return Room.of(f"a node of {name_of(group)}", node["labels"], node["allocatable"], daemons)
