"""Objects as an API server would send them, with only what a test cares about spelled out."""

from controller.observing.cluster_api import ClusterApi

MIN = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size"
MAX = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size"
CREATED = "2026-01-01T00:00:00Z"
INFRASTRUCTURE = "infrastructure.cluster.x-k8s.io"

DECODE = ClusterApi("cluster.x-k8s.io", {})


def document(kind, name="a", *, version="v1beta2", spec=None, status=None, **metadata):
    return {
        "apiVersion": f"cluster.x-k8s.io/{version}",
        "kind": kind,
        "metadata": {"name": name, "namespace": "default", "creationTimestamp": CREATED} | metadata,
        "spec": {"clusterName": "demo"} | (spec or {}),
        "status": status or {},
    }


def template(labels=None, **spec):
    reference = {"apiGroup": INFRASTRUCTURE, "kind": "SimulatedMachineTemplate", "name": "small"}
    return {"metadata": {"labels": labels}, "spec": {"infrastructureRef": reference} | spec}


def scalable(name="a", *, kind="MachineDeployment", annotations=None, spec=None, **rest):
    """A node group from 1 to 5. An annotation set to None is left out."""
    merged = {MIN: "1", MAX: "5"} | (annotations or {})
    return document(
        kind,
        name,
        annotations={key: value for key, value in merged.items() if value is not None},
        spec={"replicas": 2, "template": template()} | (spec or {}),
        **rest,
    )


def owned_by(kind, name="a"):
    return [{"apiVersion": "v1", "kind": kind, "name": name, "uid": "u", "controller": True}]


def condition(name, status, reason="", message=""):
    return {"type": name, "status": status, "reason": reason, "message": message}


def status_in(release, new=(), legacy=None, **shared):
    """The version and the status that a release of Cluster API gives to the same situation."""
    legacy, new = legacy or {}, {"conditions": list(new)}
    version, own = {
        "1.8": ("v1beta1", legacy),
        "1.10": ("v1beta1", legacy | {"v1beta2": new}),
        "1.13": ("v1beta2", new | {"deprecated": {"v1beta1": legacy}}),
    }[release]
    return {"version": version, "status": own | shared}


RELEASES = ("1.8", "1.10", "1.13")
