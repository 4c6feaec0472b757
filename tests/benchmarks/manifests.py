"""Objects as an API server would return them, with the bulk that real ones have."""

import uuid
from hashlib import md5

from controller.simulation import kinds, names
from controller.simulation.documents import merge
from controller.simulation.group_design import reference_to
from tests.simulator.groups import DetailedGroupDesign

CLUSTER, NAMESPACE = "bench", "default"
HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
CREATED = "2025-01-01T00:00:00Z"


def digest(text):
    return md5(text.encode()).hexdigest()


def uid(name):
    return str(uuid.UUID(digest(name)))


def document(resource, name, namespace=None, *, owner=None, metadata=(), **fields):
    identity = {"name": name, "uid": uid(name), "creationTimestamp": CREATED, "generation": 1}
    if namespace:
        identity["namespace"] = namespace
    if owner:
        reference = {key: owner[key] for key in ("apiVersion", "kind")}
        reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
        identity["ownerReferences"] = [reference | {"controller": True, "blockOwnerDeletion": True}]
    head = {"kind": resource.kind, "apiVersion": resource.api_version}
    return {**head, "metadata": identity | dict(metadata), **fields}


def conditions(*types, status="True", **fields):
    return [{"type": t, "status": status, "lastTransitionTime": CREATED, **fields} for t in types]


def cluster():
    spec = {"infrastructureRef": reference_to(kinds.INFRA_CLUSTERS, CLUSTER)}
    return document(kinds.CLUSTERS, CLUSTER, NAMESPACE, spec=spec)


def template(design: DetailedGroupDesign):
    fields = {"spec": design.infrastructure()["spec"], "status": design.published()}
    return merge(document(kinds.INFRA_TEMPLATES, design.infra_name, NAMESPACE), fields)


def deployment(design: DetailedGroupDesign, replicas):
    sized = merge(design.group(), {"spec": {"replicas": replicas}, "status": _counts(replicas)})
    return merge(document(kinds.MACHINE_DEPLOYMENTS, design.name, NAMESPACE), sized)


def machine_set(owner):
    spec = {key: value for key, value in owner["spec"].items() if key != "rollout"}
    return document(
        kinds.MACHINE_SETS,
        f"{owner['metadata']['name']}-x7k2p",
        NAMESPACE,
        owner=owner,
        metadata={"labels": spec["template"]["metadata"]["labels"]},
        spec=spec,
        status=owner["status"],
    )


def _counts(replicas):
    fields = ("replicas", "readyReplicas", "availableReplicas", "upToDateReplicas")
    return {"observedGeneration": 1, **dict.fromkeys(fields, replicas)}


def machine(name, owner):
    made_from = owner["spec"]["template"]
    own = {
        "providerID": f"simulated:///{name}",
        "infrastructureRef": reference_to(kinds.INFRA_MACHINES, name),
    }
    stages = ("BootstrapConfigReady", "InfrastructureReady", "NodeHealthy", "NodeReady")
    return document(
        kinds.MACHINES,
        name,
        NAMESPACE,
        owner=owner,
        metadata={"labels": made_from["metadata"]["labels"]},
        spec=made_from["spec"] | own,
        status={
            "phase": "Running",
            "nodeRef": {"name": name},
            "conditions": conditions("Available", "Ready", *stages, reason="Ready", message=""),
        },
    )


def node(resource, name, design: DetailedGroupDesign):
    kubelet = design.for_kubelet()
    pressures = ("MemoryPressure", "DiskPressure", "PIDPressure")
    images = [
        {"names": [f"registry.example/base/image-{n}@sha256:{digest(str(n)) * 2}"], "sizeBytes": n}
        for n in range(1, 11)
    ]
    annotations = {
        "cluster.x-k8s.io/cluster-name": CLUSTER,
        "cluster.x-k8s.io/cluster-namespace": NAMESPACE,
        "cluster.x-k8s.io/machine": name,
        names.GROUP: design.name,
    }
    return document(
        resource,
        name,
        metadata={"labels": kubelet["labels"] | {HOSTNAME: name}, "annotations": annotations},
        spec={"providerID": f"simulated:///{name}"},
        status={
            "capacity": kubelet["capacity"],
            "allocatable": kubelet["allocatable"],
            "conditions": conditions(*pressures, status="False") + conditions("Ready"),
            "images": images,
        },
    )


def pod_spec(app, cpu_millis, memory_mib, rules):
    probe = {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10}
    container = {
        "name": "main",
        "image": f"registry.example/shop/{app}:1.24.3",
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "env": [{"name": f"SETTING_{n}", "value": f"{app}-{n}"} for n in range(4)],
        "resources": {"requests": {"cpu": f"{cpu_millis}m", "memory": f"{memory_mib}Mi"}},
        "readinessProbe": probe,
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
        "imagePullPolicy": "IfNotPresent",
    }
    lenient = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    return {
        "containers": [container],
        "restartPolicy": "Always",
        "terminationGracePeriodSeconds": 30,
        "dnsPolicy": "ClusterFirst",
        "serviceAccountName": "default",
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "schedulerName": "default-scheduler",
        "tolerations": [
            {"key": f"node.kubernetes.io/{state}", **lenient}
            for state in ("not-ready", "unreachable")
        ],
        **rules,
    }


def zone_spread(app):
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [rule | {"labelSelector": {"matchLabels": {"app": app}}}]}


def one_per_host(app):
    terms = [{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
    return {"affinity": {"podAntiAffinity": required}}


UNSCHEDULABLE = {
    "phase": "Pending",
    "conditions": conditions(
        "PodScheduled", status="False", reason="Unschedulable", message="Insufficient cpu."
    ),
}


def pod(resource, name, owner, node_name, labels=()):
    """Running on the node; without one, the scheduler has not looked at it yet."""
    made_from, token = owner["spec"]["template"], f"kube-api-access-{digest(name)[:5]}"
    (container,) = made_from["spec"]["containers"]
    mount = {"name": token, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}
    sources = [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    ]
    spec = made_from["spec"] | {
        "containers": [container | {"volumeMounts": [mount]}],
        "volumes": [{"name": token, "projected": {"sources": sources, "defaultMode": 420}}],
        "priority": 0,
        **({"nodeName": node_name} if node_name else {}),
    }
    return document(
        resource,
        name,
        owner["metadata"]["namespace"],
        owner=owner,
        metadata={"labels": made_from["metadata"]["labels"] | dict(labels)},
        spec=spec,
        status=_running(name, container) if node_name else {"phase": "Pending"},
    )


def _running(name, container):
    stages = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady")
    status = {
        "name": container["name"],
        "state": {"running": {"startedAt": CREATED}},
        "ready": True,
        "restartCount": 0,
        "image": container["image"],
        "imageID": f"{container['image']}@sha256:{digest(container['image']) * 2}",
        "containerID": f"containerd://{digest(name) * 2}",
        "allocatedResources": container["resources"]["requests"],
        "resources": container["resources"],
    }
    return {
        "phase": "Running",
        "conditions": conditions(*stages, "PodScheduled"),
        "hostIP": "10.0.0.1",
        "podIP": "10.128.0.1",
        "startTime": CREATED,
        "containerStatuses": [status],
        "qosClass": "Burstable",
    }
