"""Themes for the filters that look at volumes."""

from tests.scheduling import manifests as m

_EBS = "ebs.csi.aws.com"
_OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
_REGION = "topology.kubernetes.io/region"


def _mount(d, pod, *arguments, **fields):
    """Gives the pod a new claim, and returns it."""
    claim = m.claim(d.fresh_name(), *arguments, namespace=pod["metadata"]["namespace"], **fields)
    pod["spec"]["volumes"] += m.mounts(d.add(claim))
    return claim


def _volume(d, *terms, **fields):
    return d.add(m.volume(d.fresh_name(), *terms, **fields))


def _place(d):
    return d.pick(
        [m.expression(d.zone_key, "In", *d.rng.sample("abc", d.pick(1, 2)))],
        [m.expression(m.HOSTNAME, "In", d.node_name())],
    )


def inline_disks(d):
    for pod in d.pods:
        access = {"readOnly": d.chance(0.5)}
        monitors = d.rng.sample(("10.0.0.1:6789", "10.0.0.2:6789"), d.pick(1, 2))
        target = {"targetPortal": "10.0.0.1:3260", "iqn": "iqn.2001-04.com.example:a", "lun": 0}
        sources = [
            {"gcePersistentDisk": {"pdName": "data", **access}},
            {"awsElasticBlockStore": {"volumeID": d.pick("vol-1", "vol-2"), **access}},
            {"iscsi": target | access},
            {"rbd": {"monitors": monitors, "image": "data", **access}},
        ]
        for number, source in enumerate(d.rng.sample(sources, 2)):
            pod["spec"]["volumes"].append({"name": f"disk{number}", **source})
        d.exercise(pod, "disk conflicts")


def attach_limits(d):
    migrated = {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"}
    for node in d.some(d.nodes, 0.9):
        limits = {m.DRIVER: d.pick(1, 2, 3, 4, None), _EBS: d.pick(0, 1, 2)}
        d.add(m.csi_node(node["metadata"]["name"], limits, annotations=migrated))
    classes = [
        d.add(m.storage_class(d.fresh_name(), provisioner))
        for provisioner in (m.DRIVER, m.DRIVER, "kubernetes.io/aws-ebs")
    ]
    shared = [_volume(d) for _ in range(5)]
    shared.append(_volume(d, csi=None, awsElasticBlockStore={"volumeID": "vol-9"}))
    for volume in d.some(shared[:5], 0.4):
        d.add(m.attachment(volume, d.node_name()))
    for pod in d.pods:
        for _ in range(d.pick(1, 1, 2)):
            if d.chance(0.7):
                _mount(d, pod, d.pick(*shared))
            else:
                _mount(d, pod, storageClassName=d.pick(*classes))
        if d.chance(0.1):
            pod["spec"]["volumes"].append(
                {"name": "e", "awsElasticBlockStore": {"volumeID": "vol-8"}}
            )
        d.exercise(pod, "attach limits")


def bound_volumes(d):
    for pod in d.probes:
        by_name = {"matchFields": [m.expression("metadata.name", "In", d.node_name())]}
        terms = [_place(d) for _ in range(d.pick(0, 1, 1, 1, 2))] + d.some([by_name], 0.1)
        _mount(d, pod, _volume(d, *terms))
        d.exercise(pod, "volume affinity")


def volume_zones(d):
    for node in d.nodes:
        labels = {m.ZONE: d.pick("a", "b"), _OLD_ZONE: d.pick("a", "b"), _REGION: "north"}
        node["metadata"]["labels"] |= d.maybe(0.6, **labels)
    for pod in d.probes:
        labels = {d.pick(m.ZONE, _OLD_ZONE): d.pick("a", "b", "a__b", "b__c")}
        labels |= d.maybe(0.2, **{_REGION: d.pick("north", "south")})
        _mount(d, pod, _volume(d, labels=labels))
        d.exercise(pod, "volume zones")


def existing_volumes(d):
    local = d.add(m.storage_class(d.fresh_name(), "kubernetes.io/no-provisioner"))

    def traits():
        modes = d.pick(["ReadWriteMany"], ["ReadWriteOnce", "ReadWriteMany"])
        rare = d.maybe(0.1, volumeMode="Block", accessModes=modes, volumeAttributesClassName="gold")
        return {"storageClassName": local, "size": d.pick("1Gi", "2Gi", "3Gi"), **rare}

    for _ in range(6):
        labels, phase = d.maybe(0.5, fast="yes"), "Released" if d.chance(0.1) else "Available"
        _volume(d, _place(d), labels=labels, phase=phase, **traits())
        d.others[-1]["metadata"] |= d.maybe(0.1, deletionTimestamp=m.LATER)
    for pod in d.probes:
        # Which of two equal volumes the scheduler takes is arbitrary, and that can decide the fate
        # of a second claim. So a pod has two claims only if they want the same.
        wishes = traits() | d.maybe(0.15, selector={"matchLabels": {"fast": "yes"}})
        for _ in range(d.pick(1, 1, 2)):
            claim = _mount(d, pod, **wishes)["metadata"]
        if d.chance(0.2):
            reserved = {"namespace": claim["namespace"], "name": claim["name"]}
            reserved |= d.maybe(0.3, uid="an-earlier-claim")
            other_class = d.maybe(0.3, storageClassName="other")
            _volume(d, _place(d), claimRef=reserved, **traits() | other_class)
        d.exercise(pod, "free volumes")


def provisioning(d):
    publishes = d.chance(0.85)
    driver = f"{d.name}.example.com"
    d.add(m.manifest("CSIDriver", driver, spec={"storageCapacity": publishes}))
    zones = m.allowed(d.zone_key, *d.rng.sample("abc", d.pick(1, 2)))
    zonal = d.add(m.storage_class(d.fresh_name(), allowedTopologies=zones))
    limited = d.add(m.storage_class(d.fresh_name(), driver))
    for _ in range(4):
        where = d.pick({d.zone_key: d.pick(*"abc")}, {m.HOSTNAME: d.node_name()})
        where = d.pick(None, {}) if d.chance(0.15) else where
        size, largest = d.pick("1Gi", "3Gi"), d.maybe(0.3, maximumVolumeSize="2Gi")
        d.add(
            m.capacity(d.fresh_name(), limited, where, size, namespace=d.namespaces[0], **largest)
        )
    anywhere = d.add(m.storage_class(d.fresh_name()))
    for pod in d.probes:
        chosen = d.pick(zonal, limited, limited, anywhere)
        claim = _mount(d, pod, size=d.pick("1Gi", "2Gi", "3Gi"), storageClassName=chosen)
        if chosen != anywhere:
            d.exercise(pod, "allowed topologies" if chosen == zonal else "storage capacity")
        if chosen == anywhere or d.chance(0.2):
            claim["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": d.node_name()}
            d.exercise(pod, "selected node")


def claim_states(d):
    waits = d.add(m.storage_class(d.fresh_name()))
    immediate = d.add(m.storage_class(d.fresh_name(), mode="Immediate"))
    for pod in d.probes:
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        match d.pick(
            "absent", "unbound", "half", "gone", "lost", *["ephemeral"] * 2, *["single"] * 5
        ):
            case "absent":
                pod["spec"]["volumes"] += m.mounts("absent")
            case "unbound":
                _mount(d, pod, storageClassName=d.pick(waits, immediate, "unknown", ""))
            case "half":
                _mount(d, pod, volumeName=_volume(d), storageClassName=waits)
            case "gone":
                deleted = {"deletionTimestamp": m.LATER}
                _mount(d, pod, *d.pick(["no-such-volume"], []), metadata=d.maybe(0.5, **deleted))
            case "lost":
                _mount(d, pod, _volume(d))["status"] = {"phase": d.pick("Lost", "Bound")}
            case "ephemeral":
                owner = m.owned_by("Pod", name if d.chance(0.7) else "another")
                made = m.claim(f"{name}-tmp", namespace=namespace, metadata=owner)
                made["spec"]["storageClassName"] = waits
                d.add(made)
                template = {"volumeClaimTemplate": {"spec": made["spec"]}}
                pod["spec"]["volumes"].append({"name": "tmp", "ephemeral": template})
            case "single":
                claim = _mount(d, pod, _volume(d), accessModes=["ReadWriteOncePod"])
                for resident in d.some([d.pick(*d.residents)], 0.6):
                    if resident["metadata"]["namespace"] == namespace:
                        resident["spec"]["volumes"] += m.mounts(claim["metadata"]["name"])
                d.exercise(pod, "single-pod claims")
        d.exercise(pod, "claim states")
