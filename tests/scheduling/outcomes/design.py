"""A small cluster, as a value. Many share one control plane, kept apart by a node label."""

from dataclasses import dataclass

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
PRIORITIES = {"expendable": -100, "normal": 0, "high": 1000}


@dataclass(frozen=True)
class Group:
    name: str
    cpu: int = 4000
    size: int = 0
    minimum: int = 0
    maximum: int = 5
    zone: str = "a"


@dataclass(frozen=True)
class Workload:
    name: str
    cpu: int
    on: tuple[int, ...] = ()
    """The node of each pod that is there from the start, counting through the groups."""
    arriving: int = 0
    """Or else, how many pods come later."""
    wave: int = 1
    leaves: bool = False
    """Before scale-down begins."""
    priority: str = "normal"
    spread: str = ""
    honors_taints: bool = False
    apart: str = ""
    near: str = ""
    """The workload whose node its pods require."""
    budget: int | None = None
    """As `maxUnavailable`."""
    always_allow: bool = False
    never_ready: bool = False
    tolerates_all: bool = False
    skipped: bool = False
    drain_order: int = 0
    bare: bool = False
    slow_to_stop: bool = False
    slow_volume: bool = False

    @property
    def replicas(self):
        return len(self.on) or self.arriving

    @property
    def is_plain(self):
        return not (self.spread or self.apart or self.near)


@dataclass(frozen=True)
class Design:
    name: str
    groups: tuple[Group, ...]
    workloads: tuple[Workload, ...]
    daemon_cpu: int = 0
    buys: dict[str, int] | None = None
    """By group, where only one answer is right."""
    removes: int | None = None

    def __str__(self):
        lines = [f"{self.name}, with a DaemonSet of {self.daemon_cpu}m"]
        for part in (*self.groups, *self.workloads):
            usual = vars(type(part))
            given = (f"{k}={v}" for k, v in vars(part).items() if k == "cpu" or usual.get(k) != v)
            lines.append(f"  {type(part).__name__} {' '.join(given)}")
        return "\n".join(lines)
