"""Claims, volume topology, attach limits and disks."""

import pytest

from controller.model.facts.selectors import Requirement
from controller.model.reasons import fit
from controller.scheduling.sandbox import Sandbox
from tests.scheduling import manifests as m
from tests.scheduling.asking import blocker_of, table

GI = 2**30
CSI_ZONE = "topology.ebs.csi.aws.com/zone"
OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
NODE = m.node("n", {m.ZONE: "a"})
POD = m.pod("p", volumes=m.mounts("data"))
WAITS = m.storage_class("fast")
LOCAL = m.storage_class("fast", "kubernetes.io/no-provisioner")
WAITING = m.claim("data", size="2Gi", storageClassName="fast")
BOUND = m.claim("data", "pv")
IN_A, IN_B = [m.expression(m.ZONE, "In", "a")], [m.expression(m.ZONE, "In", "b")]
EPHEMERAL = m.pod("p", volumes=[{"name": "tmp", "ephemeral": {}}])
SINGLE = [m.claim("data", "pv", accessModes=["ReadWriteOncePod"]), m.volume("pv")]


def unusable(problem):
    return fit.ClaimUnusable("shop/data", problem)


def made_for(owner):
    return m.claim("p-tmp", storageClassName="fast", metadata=m.owned_by("Pod", owner))


POD_BLOCKERS = {
    "no claim": ([], unusable("missing")),
    "no class": ([WAITING], unusable("unbound")),
    "immediate": ([WAITING, m.storage_class("fast", mode="Immediate")], unusable("unbound")),
    "half bound": ([m.claim("data", volumeName="pv"), m.volume("pv")], unusable("unbound")),
    "no volume": ([BOUND], unusable("no-volume")),
    "lost": ([BOUND | {"status": {"phase": "Lost"}}], unusable("lost")),
    "deleting": ([m.claim("data", metadata={"deletionTimestamp": m.LATER})], unusable("deleting")),
    "its own ephemeral claim": ([WAITS, made_for("p"), EPHEMERAL], None),
    "another's ephemeral claim": (
        [WAITS, made_for("q"), EPHEMERAL],
        fit.ClaimUnusable("shop/p-tmp", "foreign"),
    ),
    "a single-pod claim in use": (
        [*SINGLE, m.node("far"), m.pod("q", "far", volumes=m.mounts("data"))],
        fit.ClaimInUse("shop/data", "shop/q"),
    ),
    "a single-pod claim only wanted": ([*SINGLE, m.pod("q", volumes=m.mounts("data"))], None),
}


@pytest.mark.parametrize(**table(POD_BLOCKERS))
def test_no_node_helps_a_pod_whose_claim_is_unusable(objects, expected):
    view = m.view_of(NODE, POD, *objects)
    assert Sandbox(view).pod_blocker(view.pods["shop/p"]) == expected
    assert blocker_of(NODE, POD, *objects) == expected


def wants_b(needed_by):
    return fit.LabelMismatch(Requirement(m.ZONE, "In", ("b",)), "a", needed_by)


REACH = {
    "in the zone": ([m.volume("pv", IN_B, IN_A)], None),
    "in another zone": ([m.volume("pv", IN_B)], wants_b("volume pv")),
    "the missing label is named": (
        [m.volume("pv", [m.expression(CSI_ZONE, "In", "a")])],
        fit.LabelMissing(CSI_ZONE, "volume pv"),
    ),
    "labelled with two zones by the old key": ([m.volume("pv", labels={OLD_ZONE: "a__b"})], None),
    "labelled with another zone": (
        [m.volume("pv", labels={m.ZONE: "b"})],
        wants_b("the zone label of volume pv"),
    ),
    "a real node without zone labels": ([m.volume("pv", labels={m.ZONE: "b"}), m.node("n")], None),
}


@pytest.mark.parametrize(**table(REACH))
def test_a_bound_volume_must_be_within_reach(objects, expected):
    assert blocker_of(NODE, POD, BOUND, *objects) == expected


def free(*terms, name="pv", **fields):
    return m.volume(name, *terms, **{"size": "2Gi", "storageClassName": "fast", **fields})


def pool(labels, size, **fields):
    return [WAITS, PUBLISHES, m.capacity("pool", "fast", labels, size, **fields)]


PUBLISHES = m.manifest("CSIDriver", m.DRIVER, spec={"storageCapacity": True})
NONE_FREE = fit.NoVolumeAvailable("shop/data", "fast")
OURS = {"namespace": "shop", "name": "data"}
PROVISIONING_AT = {"annotations": {"volume.kubernetes.io/selected-node": "far"}}
OBTAINABLE = {
    "a free volume": ([LOCAL, free(IN_A)], None),
    "a free volume elsewhere": ([LOCAL, free(IN_B)], NONE_FREE),
    "too small": ([LOCAL, free(size="1Gi")], NONE_FREE),
    "another class": ([LOCAL, free(storageClassName="slow")], NONE_FREE),
    "a block device": ([LOCAL, free(volumeMode="Block")], NONE_FREE),
    "another access mode": ([LOCAL, free(accessModes=["ReadOnlyMany"])], NONE_FREE),
    "released": ([LOCAL, free(phase="Released")], NONE_FREE),
    "reserved for another": ([LOCAL, free(claimRef=OURS | {"name": "other"})], NONE_FREE),
    "reserved for it elsewhere": (
        [LOCAL, free(IN_B, claimRef=OURS), free(name="spare")],
        NONE_FREE,
    ),
    "provisioned anywhere": ([WAITS], None),
    "provisioned in another zone": (
        [m.storage_class("fast", allowedTopologies=m.allowed(m.ZONE, "b"))],
        wants_b("storage class fast"),
    ),
    "being provisioned for another node": (
        [WAITS, m.claim("data", storageClassName="fast", metadata=PROVISIONING_AT)],
        fit.ClaimProvisionedElsewhere("shop/data", "far"),
    ),
    "enough capacity": (pool({m.ZONE: "a"}, "2Gi"), None),
    "capacity elsewhere": (
        pool({m.ZONE: "b"}, "9Gi"),
        fit.NoStorageCapacity("shop/data", 2 * GI, 0),
    ),
    "capacity in small pieces": (
        pool({}, "9Gi", maximumVolumeSize="1Gi"),
        fit.NoStorageCapacity("shop/data", 2 * GI, GI),
    ),
}


@pytest.mark.parametrize(**table(OBTAINABLE))
def test_a_waiting_claim_needs_a_free_volume_or_a_provisioner(objects, expected):
    assert blocker_of(NODE, POD, WAITING, *objects) == expected


def using(name):
    return [m.pod("q", "n", volumes=m.mounts("theirs")), m.claim("theirs", name), m.volume(name)]


ONE_SLOT = m.csi_node("n", {m.DRIVER: 1})
FULL = fit.AttachLimitReached(m.DRIVER, needed=1, attached=1, limit=1)
LIMITS = {
    "the last slot": ([ONE_SLOT], None),
    "no slot": ([ONE_SLOT, *using("old")], FULL),
    "no slot for a volume yet to be made": ([ONE_SLOT, *using("old"), WAITS, WAITING], FULL),
    "the same volume": ([ONE_SLOT, *using("pv")], None),
    "a lingering attachment": ([ONE_SLOT, m.volume("old"), m.attachment("old", "n")], FULL),
    "another driver's limit": ([m.csi_node("n", {"other": 0}), *using("old")], None),
    "no published limit": (using("old"), None),
}


@pytest.mark.parametrize(**table(LIMITS))
def test_a_driver_attaches_only_so_many_volumes(objects, expected):
    assert blocker_of(NODE, POD, BOUND, m.volume("pv"), *objects) == expected


def sharing(kind, theirs, ours):
    pods = (("q", "n", theirs), ("p", "", ours))
    return [m.pod(name, on, volumes=[{"name": "d", kind: source}]) for name, on, source in pods]


READ = {"pdName": "d", "volumeID": "d", "readOnly": True}
DISKS = {
    "two readers": (sharing("gcePersistentDisk", READ, READ), None),
    "a writer": (sharing("gcePersistentDisk", {"pdName": "d"}, READ), fit.DiskInUse("d")),
    "a type that is never shared": (
        sharing("awsElasticBlockStore", READ, READ),
        fit.DiskInUse("d"),
    ),
    "two disks": (sharing("iscsi", {"iqn": "a"}, {"iqn": "b"}), None),
}


@pytest.mark.parametrize(**table(DISKS))
def test_a_disk_named_in_the_pod_is_shared_only_by_readers(objects, expected):
    assert blocker_of(NODE, *objects) == expected


def on_a_future_node(*objects, **limits):
    view = m.view_of(POD, *objects)
    sandbox = Sandbox(view)
    sandbox.add_node(m.decode(m.node("new")), **limits)
    return sandbox.blocker(view.pods["shop/p"], "new")


def test_a_future_node_is_expected_to_bring_its_own_storage():
    assert on_a_future_node(WAITING, *pool({m.HOSTNAME: "n"}, "0")) is None
    assert on_a_future_node(WAITING, *pool({}, "0")) == fit.NoStorageCapacity(
        "shop/data", 2 * GI, 0
    )


def test_a_future_node_of_unknown_zone_is_not_bought_for_a_zonal_volume():
    reason = on_a_future_node(BOUND, m.volume("pv", labels={OLD_ZONE: "a"}))
    assert reason == fit.LabelMissing(m.ZONE, "the zone label of volume pv")


def test_a_future_node_has_its_declared_attach_limit():
    reason = on_a_future_node(BOUND, m.volume("pv"), volume_limits={m.DRIVER: 0})
    assert reason == fit.AttachLimitReached(m.DRIVER, 1, 0, 0)


def test_a_free_volume_goes_to_one_pod_until_that_is_unplaced():
    rival = [m.pod("q", volumes=m.mounts("more")), m.claim("more", storageClassName="fast")]
    view = m.view_of(NODE, POD, WAITING, LOCAL, free(), *rival)
    sandbox, p, q = Sandbox(view), view.pods["shop/p"], view.pods["shop/q"]
    sandbox.place(q, "n")
    assert sandbox.blocker(p, "n") == NONE_FREE
    mark = sandbox.mark()
    sandbox.unplace(q)
    assert sandbox.blocker(p, "n") is None
    sandbox.rollback(mark)
    assert sandbox.blocker(p, "n") == NONE_FREE


def test_pods_that_share_a_waiting_claim_follow_the_first():
    view = m.view_of(NODE, m.node("far"), POD, WAITING, WAITS, m.pod("q", volumes=m.mounts("data")))
    sandbox = Sandbox(view)
    sandbox.place(view.pods["shop/q"], "far")
    assert sandbox.first_fit(view.pods["shop/p"], ["n", "far"]) == "far"
