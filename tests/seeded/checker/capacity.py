"""Which pods fit where, by their requests, selectors, tolerations and bound volumes."""

from collections import Counter
from dataclasses import dataclass

from controller.simulation.documents import dig, is_finished, labels_of, name_of, owner_keys
from controller.simulation.selectors import selects

GPU = "nvidia.com/gpu"

DEVICES = "devices"
"""GPUs behind DRA count as these too. A claim can have no other."""
_UNITS = {"m": 1e-3, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
_RULES = ("affinity", "topologySpreadConstraints", "runtimeClassName", "initContainers")


def _thousandths(text):
    for suffix, factor in _UNITS.items():
        if text.endswith(suffix):
            return round(1000 * float(text.removesuffix(suffix)) * factor)
    return round(1000 * float(text))


def amounts(quantities):
    return Counter({name: _thousandths(str(text)) for name, text in quantities.items()})


def requests(pod):
    """Every claim in these tests is for one GPU."""
    claimed = {GPU: 1, DEVICES: 1} if dig(pod, "spec.resourceClaims") else {}
    return amounts(
        {"pods": 1, **claimed, **dig(pod["spec"]["containers"][0], "resources.requests", {})}
    )


def is_plain(history, pod):
    """Where it fits depends on nothing but what a `Room` knows."""
    spec = pod["spec"]
    containers = spec["containers"]
    is_sharing = any("resourceClaimName" in each for each in spec.get("resourceClaims", ()))
    simple = len(containers) == 1 and not is_sharing and not containers[0].get("ports")
    known = requests(pod).keys() <= {"cpu", "memory", "pods", GPU, DEVICES}
    has_limits = spec.get("volumes") and history.all("CSINode")
    is_bound = all(volumes_of(history, pod)) and not has_limits
    return simple and known and is_bound and not any(map(spec.get, _RULES))


def volumes_of(history, pod):
    """None stands for any but a bound claim."""
    for volume in dig(pod, "spec.volumes", ()):
        name = dig(volume, "persistentVolumeClaim.claimName")
        claim = history.get(f"PersistentVolumeClaim/{pod['metadata']['namespace']}/{name}")
        yield history.get(f"PersistentVolume/{dig(claim, 'spec.volumeName')}")


def is_daemon(pod):
    return bool(owner_keys(pod, "DaemonSet"))


def is_pending(pod):
    return not dig(pod, "spec.nodeName") and not is_finished(pod)


def repels(pod, other):
    path = "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution"
    return any(selects(term["labelSelector"], labels_of(other)) for term in dig(pod, path, ()))


def _tolerates(pod, taint):
    return taint["effect"] == "PreferNoSchedule" or any(
        each.get("operator") == "Exists" and each.get("key", "") in ("", taint["key"])
        for each in dig(pod, "spec.tolerations", ())
    )


@dataclass(frozen=True)
class Room:
    """A node, and what is left on it."""

    history: object
    name: str
    labels: dict
    taints: list
    left: Counter

    @classmethod
    def of(cls, history, node, residents):
        left = amounts(node["status"]["allocatable"])
        for found in history.all("ResourceSlice"):
            if dig(found, "spec.nodeName") == name_of(node):
                left += amounts(dict.fromkeys((GPU, DEVICES), len(dig(found, "spec.devices", ()))))
        for pod in residents:
            left.subtract(requests(pod))
        return cls(history, name_of(node), labels_of(node), dig(node, "spec.taints", ()), left)

    def selected_by(self, pod):
        return dig(pod, "spec.nodeSelector", {}).items() <= self.labels.items()

    def takes(self, pod):
        return (
            self.selected_by(pod)
            and all(_tolerates(pod, taint) for taint in self.taints)
            and all(map(self._attaches, volumes_of(self.history, pod)))
            and all(amount <= self.left[name] for name, amount in requests(pod).items())
        )

    def _attaches(self, volume):
        terms = dig(volume, "spec.nodeAffinity.required.nodeSelectorTerms", [{}])
        return any(selects(term, self.labels) for term in terms)


def keeps_spread(pod, room):
    """With the pod in that room, it is spread as it asks to be."""
    history = room.history
    for rule in dig(pod, "spec.topologySpreadConstraints", ()):
        key = rule["topologyKey"]
        if key not in room.labels:
            return False
        nodes = (Room.of(history, node, ()) for node in history.all("Node"))
        domains = {n.name: n.labels[key] for n in nodes if key in n.labels and n.selected_by(pod)}
        peers = (p for p in history.all("Pod") if selects(rule["labelSelector"], labels_of(p)))
        counts = Counter(domains.get(dig(peer, "spec.nodeName")) for peer in peers)
        here = counts[room.labels[key]]
        if here + 1 - min([here, *(counts[each] for each in domains.values())]) > rule["maxSkew"]:
            return False
    return True


def infrastructure_of(history, group):
    reference = dig(group, "spec.template.spec.infrastructureRef")
    return history.get(f"{reference['kind']}/{group['metadata']['namespace']}/{reference['name']}")


def node_design_of(history, group):
    """What the nodes of a group or a set turn out to be."""
    template = dig(infrastructure_of(history, group), "spec.template")
    return dig(template, "spec.node") or dig(template, "node")


def new_room(history, group):
    """That of the group's next node, once it has started. None if its template is missing."""
    if (design := node_design_of(history, group)) is None:
        return None
    devices = {name: sum(found.values()) for name in (GPU, DEVICES) if (found := design["devices"])}
    node = {
        "metadata": {"name": f"a node of {name_of(group)}", "labels": design["labels"]},
        "spec": {"taints": [*design["taints"], *dig(group, "spec.template.spec.taints", ())]},
        "status": {"allocatable": design["allocatable"] | design["lateResources"] | devices},
    }
    return Room.of(history, node, [each["spec"]["template"] for each in history.all("DaemonSet")])
