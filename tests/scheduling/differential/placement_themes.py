"""Each theme gives a draft the fields that one family of filters looks at."""

from itertools import cycle

from tests.scheduling import manifests as m

OVERHEAD = {"cpu": "250m", "memory": "256Mi"}
_GPU = "example.com/gpu"
_INDEX = "apps.kubernetes.io/pod-index"


def resources(d):
    for node in d.nodes:
        offered = node["status"]["allocatable"]
        offered |= {"cpu": d.pick("2", "3", "4500m"), "memory": d.pick("2Gi", "3Gi", "4G")}
        offered["pods"] = d.pick("2", "3", "110", "110", "110")
        extras = {_GPU: d.pick("0", "2", "4"), "ephemeral-storage": "3Gi", "hugepages-2Mi": "8Mi"}
        offered |= d.maybe(0.75, **extras)
    for pod in d.pods:
        spec = pod["spec"]
        spec["containers"] = [_container(d, f"c{n}") for n in range(d.pick(1, 1, 2))]
        spec["initContainers"] = [
            _container(d, f"i{n}") | d.maybe(0.5, restartPolicy="Always")
            for n in range(d.pick(0, 0, 1, 3))
        ]
        if d.chance(0.2):
            spec["runtimeClassName"] = "sandboxed"
        if d.chance(0.15):
            _ask_at_pod_level(d, spec)
        if spec["nodeName"] and d.chance(0.5):
            pod["status"] = _resizing(d, spec)
        d.exercise(pod, "resources")


def request_arithmetic(d):
    """By our own sums each probe just fits or just fails, so that any error in them shows."""

    def asking(name, *choices):
        return m.container(name, {"cpu": d.pick(*choices)})

    for pod in d.pods:
        spec = pod["spec"]
        spec.pop("resources", None)
        spec["containers"] = [asking(f"c{n}", "300m", "700m") for n in range(d.pick(1, 2))]
        spec["initContainers"] = [
            asking(f"i{n}", "200m", "900m", "2") | d.maybe(0.5, restartPolicy="Always")
            for n in range(d.pick(0, 2, 3))
        ]
        spec |= d.maybe(0.3, runtimeClassName="sandboxed")
        if spec["nodeName"]:
            pod["status"] = _resizing(d, spec)
        d.exercise(pod, "resources")
    for pod in d.probes:
        # A sidecar that starts first adds to every phase of the pod's life.
        padding = asking("padding", f"{10_000 - _cpu_millis(pod)}m") | {"restartPolicy": "Always"}
        pod["spec"]["initContainers"].insert(0, padding)
    for node in d.nodes:
        name = node["metadata"]["name"]
        used = sum(_cpu_millis(pod) for pod in d.residents if pod["spec"]["nodeName"] == name)
        cpu = f"{used + 10_000 - d.pick(0, 1)}m"
        node["status"]["allocatable"] |= {"cpu": cpu, "memory": "64Gi", "pods": "110"}


def _cpu_millis(pod):
    overhead = OVERHEAD if "runtimeClassName" in pod["spec"] else {}
    decoded = m.decode(pod | {"spec": pod["spec"] | {"overhead": overhead}})
    return decoded[1].requests["cpu"] if decoded else 0


def _container(d, name):
    asked = d.maybe(0.7, cpu=d.pick("0", "250m", "0.5", "1"), memory=d.pick("256Mi", "512Mi", "1G"))
    asked |= d.maybe(0.15, **{"ephemeral-storage": d.pick("1Gi", "2Gi")})
    whole = d.maybe(0.12, **{_GPU: d.pick("1", "2")})
    if asked.keys() & {"cpu", "memory"}:
        whole |= d.maybe(0.1, **{"hugepages-2Mi": "4Mi"})
    if d.chance(0.2):
        return m.container(name, resources={"limits": asked | whole})
    return m.container(name, resources={"requests": asked | whole, "limits": whole})


def _ask_at_pod_level(d, spec):
    # The API server wants at least the containers' total here.
    spec["containers"] = [m.container("c0", d.maybe(0.7, cpu="250m", memory="256Mi"))]
    spec["initContainers"] = []
    asked = d.pick({"cpu": "2"}, {"memory": "2Gi"}, {"cpu": "1500m", "memory": "1Gi"})
    spec["resources"] = {d.pick("requests", "limits"): asked}


def _resizing(d, spec):
    def status(container):
        held = {"cpu": d.pick("100m", "100m", "1", "2"), **d.maybe(0.5, memory="1Gi")}
        return {
            "name": container["name"],
            **d.maybe(0.8, resources={"requests": held}),
            **d.maybe(0.6, allocatedResources={"cpu": d.pick("100m", "1500m")}),
        }

    reason = d.pick("Infeasible", "Deferred")
    return {
        "phase": d.pick("Running", "Running", "Running", "Succeeded"),
        "containerStatuses": [status(each) for each in spec["containers"]],
        "initContainerStatuses": [status(each) for each in spec["initContainers"]],
        "conditions": d.some(
            [{"type": "PodResizePending", "status": "True", "reason": reason}], 0.7
        ),
    }


def node_selection(d):
    for node in d.nodes:
        node["metadata"]["labels"] |= d.maybe(0.8, size=d.pick("2", "08", "16", "1_0", "big"))
    for pod in d.probes:
        pod["spec"]["nodeSelector"] |= d.maybe(0.25, disk=d.pick("ssd", "hdd"))
        if d.chance(0.15):
            pod["spec"]["affinity"] |= m.pinned_to(d.node_name())
        elif d.chance(0.85):
            terms = [_node_term(d) for _ in range(d.pick(1, 1, 2))]
            pod["spec"]["affinity"] |= m.node_affinity(*terms)
        d.exercise(pod, "node selection")


def _node_term(d):
    by_label = [
        m.expression(d.zone_key, d.pick("In", "NotIn"), *d.rng.sample("abc", d.pick(1, 2))),
        m.expression("disk", d.pick("Exists", "DoesNotExist")),
        m.expression("size", d.pick("Gt", "Lt"), d.pick("2", "8", "9")),
    ]
    by_name = [m.expression("metadata.name", d.pick("In", "NotIn"), d.node_name())]
    return {"matchExpressions": d.some(by_label, 0.45), "matchFields": d.some(by_name, 0.2)}


def taints(d):
    effects = ("NoSchedule", "NoExecute", "PreferNoSchedule")
    for node in d.nodes:
        node["spec"]["unschedulable"] = d.chance(0.3)
        node["spec"]["taints"] = [
            {"key": key, "effect": d.pick(*effects), **d.maybe(0.7, value=d.pick("1", "2"))}
            for key in d.some(("gpu", "spot"), 0.4)
        ]
    for pod in d.probes:
        for _ in range(d.pick(0, 1, 2, 3)):
            key = d.pick("gpu", "gpu", "spot", "spot", "node.kubernetes.io/unschedulable", "")
            by_value = key and d.chance(0.5)
            test = d.maybe(0.7, value=d.pick("1", "2")) if by_value else {"operator": "Exists"}
            pod["spec"]["tolerations"].append(
                {"key": key, **test, **d.maybe(0.5, effect=d.pick(*effects))}
            )
        d.exercise(pod, "taints", "cordon")


def host_ports(d):
    for pod in d.some(d.pods, 0.9):
        spec, number = pod["spec"], d.pick(80, 80, 443)
        port = {"containerPort": number} | d.maybe(
            0.4, protocol=d.pick("TCP", "UDP"), hostIP=d.pick("0.0.0.0", "10.0.0.1", "10.0.0.2")
        )
        if d.chance(0.2):
            spec["hostNetwork"] = True
        elif d.chance(0.9):
            port["hostPort"] = number
        if d.chance(0.3):
            early = m.container("early", ports=[port]) | d.maybe(0.6, restartPolicy="Always")
            spec.setdefault("initContainers", []).append(early)
        else:
            spec["containers"][0]["ports"] = [port]
        d.exercise(pod, "host ports")


def pod_affinity(d):
    for pod in d.some(d.probes, 0.9):
        pod["spec"]["affinity"] |= m.near(*(_pod_term(d) for _ in range(d.pick(1, 1, 2))))
        d.exercise(pod, "pod affinity")


def pod_anti_affinity(d):
    for pod in d.some(d.probes, 0.6):
        pod["spec"]["affinity"] |= m.away_from(*(_pod_term(d) for _ in range(d.pick(1, 1, 2))))
        d.exercise(pod, "anti-affinity")
    holders = d.some(d.residents, 0.4)
    for pod in holders:
        pod["spec"]["affinity"] |= m.away_from(_pod_term(d))
    for pod in d.probes if holders else ():
        d.exercise(pod, "anti-affinity of others")


def _pod_term(d):
    teams = d.pick({}, {"matchLabels": {"team": "x"}}, {"matchLabels": {"team": "y"}})
    term = {
        "topologyKey": d.pick(d.zone_key, d.rack_key, m.HOSTNAME),
        **_pod_selector(d),
        **d.maybe(0.2, namespaces=d.some(d.namespaces, 0.6), namespaceSelector=teams),
    }
    if "track" not in str(term) and term["labelSelector"] is not None and d.chance(0.25):
        term[d.pick("matchLabelKeys", "mismatchLabelKeys")] = ["track"]
    return term


def _pod_selector(d):
    if d.chance(0.1):
        return {"labelSelector": d.pick(None, {})}
    narrower = d.pick(
        m.expression("track", d.pick("In", "NotIn"), "old"),
        m.expression("track", d.pick("Exists", "DoesNotExist")),
        m.expression(_INDEX, d.pick("In", "NotIn"), "0"),
    )
    expressions = [m.expression("app", "In", *sorted({d.app(), d.app()})), *d.some([narrower], 0.3)]
    by_labels, by_expressions = {"matchLabels": {"app": d.app()}}, {"matchExpressions": expressions}
    return {"labelSelector": d.pick(by_labels, by_expressions)}


def topology_spread(d):
    if d.chance(0.6):
        # Only an empty domain beside occupied ones shows whether a policy leaves its node out.
        held, *others = d.nodes
        held["spec"].setdefault("taints", []).append({"key": "held", "effect": "NoSchedule"})
        held["metadata"]["labels"][d.zone_key] = "d"
        for pod in d.some(d.pods, 0.9):
            pod["metadata"]["labels"]["app"] = f"{d.name}-web"
        for pod, node in zip(d.residents, cycle(others)):
            pod["spec"]["nodeName"] = node["metadata"]["name"]
    for pod in d.probes:
        keys = d.rng.sample((d.zone_key, d.rack_key, m.HOSTNAME), d.pick(1, 1, 2))
        pod["spec"]["topologySpreadConstraints"] = [_constraint(d, pod, key) for key in keys]
        pod["spec"]["nodeSelector"] |= d.maybe(0.15, disk="ssd")
        d.exercise(pod, "spread")


def _constraint(d, pod, key):
    rule = m.spread(key, {"app": pod["metadata"]["labels"]["app"]}, maxSkew=d.pick(1, 1, 1, 2))
    if d.chance(0.35):
        rule |= d.pick(_pod_selector(d), _pod_selector(d), {"labelSelector": {}})
    policies = ("Honor", "Ignore")
    rule |= d.maybe(0.6, nodeAffinityPolicy=d.pick(*policies), nodeTaintsPolicy=d.pick(*policies))
    alike = d.pick("track", _INDEX)
    if alike not in str(rule) and rule["labelSelector"] is not None and d.chance(0.25):
        rule["matchLabelKeys"] = [alike]
    if d.chance(0.1):
        return rule | {"whenUnsatisfiable": "ScheduleAnyway"}
    return rule | d.maybe(0.3, minDomains=d.pick(2, 3, 4))
