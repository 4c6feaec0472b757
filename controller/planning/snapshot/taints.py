"""Which taints belong to a group, and which to a moment in the life of one node."""

from collections.abc import Container

from controller.model.facts.nodes import Node
from controller.model.facts.selectors import Taint
from controller.model.names import FENCE_TAINT, SOFT_TAINT
from controller.model.settings import Settings

STARTUP_PREFIXES = (
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
)
STARTUP_KEYS = frozenset(
    {
        "node.cluster.x-k8s.io/uninitialized",
        "node.cloudprovider.kubernetes.io/uninitialized",
        "readiness.k8s.io/NetworkReady",
        "cni.istio.io/not-ready",
        "istio-cni-not-ready",
    }
)
# The convention of Cilium and of the CSI drivers for EBS, EFS, FSx and Azure's disks and files.
STARTUP_SUFFIX = "/agent-not-ready"

UNREADY_KEYS = frozenset(
    f"node.kubernetes.io/{condition}"
    for condition in ("not-ready", "unreachable", "disk-pressure", "network-unavailable")
)

PASSING_PREFIXES = ("node.kubernetes.io/", "status-taint.cluster-autoscaler.kubernetes.io/")
PASSING_KEYS = frozenset(
    {
        FENCE_TAINT,
        SOFT_TAINT,
        "node.cluster.x-k8s.io/outdated-revision",
        "node.cloudprovider.kubernetes.io/shutdown",
    }
)
UNREACHABLE = "node.kubernetes.io/unreachable"


def is_startup(taint: Taint, settings: Settings) -> bool:
    return (
        taint.key in STARTUP_KEYS
        or taint.key in settings.startup_taint
        or taint.key.startswith(STARTUP_PREFIXES + settings.startup_taint_prefix)
        or taint.key.endswith(STARTUP_SUFFIX)
    )


def has_any(node: Node, keys: Container[str]) -> bool:
    # Asked of every node in every pass, and most have no taint.
    return bool(node.taints) and any(taint.key in keys for taint in node.taints)


def is_ready(node: Node) -> bool:
    return node.ready and not has_any(node, UNREADY_KEYS)


def is_fenced(node: Node) -> bool:
    return has_any(node, (FENCE_TAINT,))


def lasting(taints: tuple[Taint, ...], settings: Settings) -> tuple[Taint, ...]:
    """The taints that a node of the same group would have once it has started."""
    return tuple(
        taint
        for taint in taints
        if not is_startup(taint, settings)
        and taint.key not in PASSING_KEYS
        and taint.key not in settings.status_taint
        and not taint.key.startswith(PASSING_PREFIXES)
    )


def is_unreachable(node: Node | None) -> bool:
    """Its kubelet has fallen silent, as that of a reclaimed instance does."""
    return node is not None and has_any(node, (UNREACHABLE,))
