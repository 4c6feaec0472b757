"""The labels, annotations and taints that reach a Node from its Machine."""

import re

from controller.kube.api import Json
from controller.simulation import names
from controller.simulation.cluster_api.context import ControllerContext
from controller.simulation.documents import controller_of, dig, key_of, labels_of

_SYNCED_LABEL = re.compile(
    r"(node-role\.kubernetes\.io"
    r"|([^/]+\.)?(node-restriction\.kubernetes\.io|node\.cluster\.x-k8s\.io))(/.*)?"
)
_TAINTS_FROM_MACHINE = "cluster.x-k8s.io/taints-from-machine"


def cluster_annotations(member: Json, owner: Json | None) -> dict[str, str]:
    """What the Node of a Machine or of a pool says about its origin."""
    annotations = {
        names.CLUSTER_NAME: member["spec"]["clusterName"],
        "cluster.x-k8s.io/cluster-namespace": key_of(member)[0],
    }
    if owner:
        annotations["cluster.x-k8s.io/owner-kind"] = owner["kind"]
        annotations["cluster.x-k8s.io/owner-name"] = owner["name"]
    return annotations


async def sync_node(context: ControllerContext, machine: Json, node: Json) -> None:
    synced = {k: v for k, v in labels_of(machine).items() if _SYNCED_LABEL.fullmatch(k)}
    taints, enforced = _taints(context, machine, node)
    annotations = {
        **cluster_annotations(machine, controller_of(machine)),
        "cluster.x-k8s.io/machine": key_of(machine)[1],
        _TAINTS_FROM_MACHINE: enforced,
    }
    labels = context.propagate(node, "labels", synced)
    patch = {
        "metadata": {"labels": labels, "annotations": annotations},
        "spec": {"taints": taints or None},
    }
    await context.nodes.patch(node, patch, if_unchanged=True)


def _taints(context: ControllerContext, machine: Json, node: Json) -> tuple[list[Json], str]:
    """The Node's taints, and the record of which among them are enforced."""
    recorded = node["metadata"].get("annotations", {}).get(_TAINTS_FROM_MACHINE)
    declared = dig(machine, "spec.taints", [])
    always = [taint for taint in declared if taint["propagation"] == "Always"]
    wanted = {
        _identity(taint): {k: v for k, v in taint.items() if k != "propagation"}
        for taint in (declared if recorded is None else always)
    }
    outdated = {"key": names.OUTDATED_TAINT, "effect": "PreferNoSchedule"}
    machine_set = context.set_of(machine)
    if machine_set and not context.is_current(machine_set):
        wanted[_identity(outdated)] = outdated
    ours = [*(recorded or "").split(","), _identity(outdated)]
    kept = {
        _identity(taint): taint
        for taint in dig(node, "spec.taints", [])
        if taint["key"] != names.UNINITIALIZED_TAINT
        and (_identity(taint) in wanted or _identity(taint) not in ours)
    }
    return list((kept | wanted).values()), ",".join(map(_identity, always))


def _identity(taint: Json) -> str:
    return f"{taint['key']}:{taint['effect']}"
