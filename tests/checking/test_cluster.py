import json
from datetime import timedelta

import pytest

from controller.checking.cluster import check_cluster
from controller.checking.document import report_document
from controller.cli.check import as_text
from controller.kube.connections import Connections
from controller.kube.resources import CONFIG_MAPS
from controller.model.names import PRIORITY_CONFIG_MAP
from controller.model.settings import Settings
from controller.observing import informer
from controller.simulation import names
from tests.audit.consolidated import PRICED, PRICES, overpriced
from tests.simulator.embedded import embedded_cluster

pytestmark = pytest.mark.virtual_time

WORKERS = "MachineDeployment/default/workers"
OPTION = "cluster.x-k8s.io/autoscaling-options-"
MEMORY = names.CAPACITY_PREFIX + "memory"


class Check:
    def __init__(self, world):
        self.world = world
        self.workload = world.workload_server.client("check")
        self.management = world.management_server.client("check-management")

    async def __call__(self, **settings):
        apis = self.workload, self.management
        connections = Connections(*apis, "https://w", "https://m", *apis)
        self.report = await check_cluster(
            connections, Settings(**settings), self.world.clock, timedelta(minutes=1)
        )
        return json.loads(json.dumps(report_document(self.report)))


@pytest.fixture
def check(world):
    return Check(world)


def codes(document):
    return [finding["code"] for finding in document["findings"]]


async def test_it_shows_each_group_with_its_template_and_writes_nothing(world, check):
    await world.add_daemon_set("logs", cpu="200m")
    [node] = await world.add_group("workers", replicas=1, allocatable={"cpu": "3900m"})
    await world.add_group("gpu", gpus=1, taints=["gpu=yes:NoSchedule"], maximum=2)
    await world.add_group("fixed", minimum=None, maximum=None)

    document = await check()

    assert document["ok"]
    assert [write for write in world.workload_server.history if "check" in write.client] == []
    assert as_text(check.report).splitlines() == [
        "Connections",
        "  workload    ok      https://w",
        "  management  ok      https://m",
        "",
        "Permissions",
        "  complete",
        "",
        "Node groups of Cluster default/demo",
        "  MachineDeployment/default/gpu: 0 replicas, 0 to 2",
        "    template     from what the group declares",
        "    allocatable  cpu=4, memory=16Gi, nvidia.com/gpu=1, pods=110",
        "    labels       kubernetes.io/arch=amd64, kubernetes.io/os=linux",
        "    taints       gpu=yes:NoSchedule",
        f"  {WORKERS}: 1 replica, 0 to 10",
        f"    template     from live node {node}",
        "    allocatable  cpu=3900m, memory=16Gi, pods=110",
        "    starts with  1 pod: cpu=200m, memory=128Mi, pods=1",
        "    labels       kubernetes.io/arch=amd64, kubernetes.io/os=linux",
        "",
        "Skipped",
        f"  MachineDeployment/default/fixed: it has no annotation {names.MAX_SIZE}",
        "",
        "No findings",
        "",
        "Go.",
    ]


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"annotations": {MEMORY: "16GB"}}, "MalformedAnnotation", [MEMORY, "'16GB'", "16Gi"]),
        ({"annotations": {names.MAX_SIZE: "ten"}}, "MalformedAnnotation", ["'ten'"]),
        ({"minimum": 5, "maximum": 2}, "InvertedBounds", ["5", "2", names.MIN_SIZE]),
        ({"declares": "nothing"}, "NoTemplate", ["cpu and memory"]),
        (
            {"maximum": None, "annotations": {names.MAX_SIZE.replace("size", "sise"): "3"}},
            "MisspeltAnnotation",
            ["max-sise", names.MAX_SIZE],
        ),
    ],
)
async def test_a_mistake_is_found_once_with_object_value_and_remedy(
    world, check, options, code, words
):
    await world.add_group("sound")
    await world.add_group("workers", **options)

    [finding] = (await check())["findings"]

    assert (finding["subject"], finding["code"]) == (WORKERS, code)
    assert [word for word in words if word not in finding["summary"] + finding["remedy"]] == []


@pytest.mark.parametrize(("provider", "rules"), [("gcp", 1), ("aws", 0)])
async def test_only_gcp_needs_to_read_events(world, check, provider, rules):
    await world.add_group("workers", provider=provider)
    check.management.refuse(403, verb="list", kind="Event")
    await check()
    assert [each.resource for each in check.report.missing] == ["events"] * rules


async def test_values_as_people_type_them_work(world, check):
    typed = {
        names.MAX_SIZE: "3 ",
        names.CAPACITY_PREFIX + "labels": "disk=ssd, tier=web",
        OPTION + "scaledownduringrollout": "True",
    }
    await world.add_group("workers", annotations=typed)
    await add_priorities(world, "10:\r\n  - .*workers\r\n")

    document = await check(expander="priority")

    [group] = document["groups"]
    assert codes(document) == []
    assert (group["maximum"], group["priority"]) == (3, 10)
    assert group["template"]["labels"]["tier"] == "web"


async def add_priorities(world, text):
    metadata = {"namespace": "kube-system", "name": PRIORITY_CONFIG_MAP}
    await world.workload.create(CONFIG_MAPS, {"metadata": metadata, "data": {"priorities": text}})


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (None, "PrioritiesMissing"),
        ("10: ['*-spot']", "MalformedPriorities"),
        ("10: ['^workers$']", "PrioritiesMatchNothing"),
    ],
)
async def test_priorities_that_would_do_nothing_are_a_finding(world, check, text, code):
    await world.add_group("workers")
    if text:
        await add_priorities(world, text)

    assert codes(await check(expander="priority")) == [code]


async def test_a_cluster_class_that_owns_replicas_is_a_finding_and_a_pause_is_not(world, check):
    await world.add_group("paused")
    await world.pause("paused")
    await world.add_group("workers")
    await world.pin_in_topology("workers", 0)

    document = await check()

    assert codes(document) == ["TopologyOwnsReplicas"]
    assert document["groups"][0]["blocker"]["code"] == "Paused"


async def test_a_mistyped_pod_annotation_names_its_workload(world, check):
    await world.add_group("workers", replicas=1)
    mistyped = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "nope"}
    await world.add_workload("web", replicas=3, annotations=mistyped)
    await world.until_running("web", 3)

    [finding] = (await check())["findings"]

    assert finding["subject"] == "deployment/default/web"
    assert "'nope'" in finding["summary"]


async def test_mistakes_of_groups_that_are_not_selected_are_not_ours(world, check):
    await world.add_group("workers", annotations={MEMORY: "16GB"})

    document = await check(node_group_auto_discovery=["clusterapi:clusterName=other"])

    assert codes(document) == ["NoNodeGroups"]
    assert document["skipped"][0]["reason"]["code"] == "NotSelected"


async def test_machines_of_another_cluster_than_the_kubeconfig_are_a_finding(world, check):
    await world.add_group("workers", replicas=1)
    async with embedded_cluster(seed=1) as other:
        check.workload = other.workload_server.client("check")

        assert codes(await check()) == ["ClusterMismatch", "NoNodeGroups"]


async def test_a_missing_permission_comes_with_its_rule_and_a_dry_run_needs_no_write(world, check):
    await world.add_group("workers")
    check.management.refuse(403, verb="delete", kind="Machine")

    [finding] = (await check(node_group_auto_discovery=["clusterapi:namespace=default"]))[
        "findings"
    ]

    assert finding["remedy"] == (
        "Add to its Role in namespace default: "
        '{apiGroups: ["cluster.x-k8s.io"], resources: [machines], verbs: [delete]}'
    )
    assert (await check(dry_run=True))["ok"]


async def test_eviction_is_needed_since_cluster_api_may_skip_a_drain(world, check):
    check.workload.refuse(403, verb="evict")
    await world.add_group("workers")

    [missing] = (await check())["missing_permissions"]
    assert missing["rule"]["resources"] == ["pods/eviction"]


async def test_without_leave_to_read_pods_it_says_so_and_judges_no_group(world, check):
    await world.add_group("workers")
    check.workload.refuse(403, verb="list", kind="Pod")

    document = await check()

    assert codes(document) == ["PermissionMissing", "Incomplete"]
    assert document["groups"] is None


async def test_templates_that_may_not_be_read_are_named_by_their_resource(world, check):
    await world.add_group("workers")
    check.management.refuse(403, kind="SimulatedMachineTemplate")

    [missing] = (await check())["missing_permissions"]

    assert missing["rule"]["resources"] == ["simulatedmachinetemplates"]


@pytest.mark.parametrize(
    ("trouble", "code", "seconds"),
    [
        (lambda api: api.disconnect(), "Unreachable", 1),
        (lambda api: api.refuse(401), "Unreachable", 1),
        (lambda api: setattr(api, "latency_seconds", 1e6), "Unreachable", 11),
        (lambda api: api.refuse(500, verb="list"), "Incomplete", 5),
        (lambda api: setattr(api, "latency_seconds", 9), "TimedOut", 61),
    ],
)
async def test_it_ends_in_bounded_time_when_a_server_is_in_trouble(
    world, check, trouble, code, seconds
):
    await world.add_group("workers")
    trouble(check.management)
    started = world.clock.monotonic()

    assert codes(await check()) == [code]
    assert world.clock.monotonic() - started < seconds


async def test_a_list_longer_than_the_observer_holds_is_read_to_its_end(world, check, monkeypatch):
    monkeypatch.setattr(informer, "LIST_AHEAD", 5)
    await world.add_group("workers", replicas=1)
    await world.add_workload("web", replicas=20)
    await world.until_running("web", 20)

    assert (await check())["ok"]


async def test_declared_templates_come_with_a_warning_that_names_who_declares_too_little(
    world, check
):
    await world.add_group("sound", replicas=1)
    await world.add_group("workers", replicas=1, declares="nothing")
    assert (await check())["notes"] == []

    document = await check(template_source="declared")

    [note] = document["notes"]
    assert "may not fit" in note
    assert note.endswith(f"memory, {WORKERS} cannot grow.")
    assert codes(document) == ["NoTemplate"]


async def test_text_from_the_cluster_cannot_steer_the_terminal(world, check):
    await world.add_group("workers", annotations={f"{MEMORY}\x1b[2J": "1\n2"})

    await check()

    assert "\\x1b[2J" in as_text(check.report)
    assert "\x1b" not in as_text(check.report)


async def test_it_shows_prices_and_finds_the_mistakes_of_their_config_map(world, check):
    await overpriced(world)
    await world.add_group("unknown")

    document = await check(**PRICED)
    assert (codes(document), document["assumes_prices"]) == (["MalformedPrices"], False)
    new, old, unknown = document["groups"]
    assert (new["price"], old["price"], unknown["price"]) == (PRICES["new"], PRICES["old"], None)
    assert unknown["no_price"]["code"] == "InstanceTypeUnknown"
    assert "price        0.4321 an hour" in as_text(check.report)
    assert codes(await check(price_config_map="absent")) == ["PricesMissing"]
