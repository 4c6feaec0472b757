"""The chart on the real control plane, with the installed wheel as its pods' processes.

Helm, the API server, the StatefulSet and Job controllers and the scheduler are real. Each process
is made from the Pod that they produce: its user, arguments, variables, volumes and token.
"""

import json
from pathlib import Path

import pytest

from controller.kube.api import NotFound, Ref
from controller.kube.resources import CONFIG_MAPS, EVENTS, LEASES, PODS, SECRETS, VOLUMES
from controller.model.names import SOFT_TAINT
from controller.simulation.provider import BootFault
from tests.testbed.collector import Collector
from tests.testbed.container import Container
from tests.testbed.control_plane import items
from tests.testbed.helm import Helm
from tests.testbed.waiting import eventually

NAMESPACE = "autoscaling"
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
LEASE = Ref(LEASES, "kube-system", "cluster-autoscaler")
STATUS = Ref(CONFIG_MAPS, "kube-system", "cluster-autoscaler-status")
HASTY = {
    "scan-interval": "1s",
    "scale-down-unneeded-time": "1s",
    "scale-down-delay-after-add": "0s",
    "node-delete-delay-after-taint": "0s",
    "leader-elect-lease-duration": "8s",
    "leader-elect-renew-deadline": "7s",
    "leader-elect-retry-period": "500ms",
    "kube-client-qps": 50,
}


class Installation:
    """The chart in the cluster that hosts it, which is always the management cluster here."""

    def __init__(self, image, plane, api, folder):
        self.helm = Helm(folder / "helm", plane.kubeconfig)
        self.containers: list[Container] = []
        self._image, self._plane, self._api, self._folder = image, plane, api, folder

    async def install(self, values) -> list[Container]:
        replicas = values.get("replicas", 1)
        for number in range(replicas):
            disk = {
                "capacity": {"storage": "6Gi"},
                "accessModes": ["ReadWriteOncePod"],
                "csi": {"driver": "disk.csi.example", "volumeHandle": str(number)},
            }
            await self._api.create(VOLUMES, {"metadata": {"name": f"disk{number}"}, "spec": disk})
        await self.helm.install(values, NAMESPACE)
        return await self._containers("app.kubernetes.io/component=controller", replicas)

    async def begin_uninstall(self):
        """Returns Helm's process, and the container of the hook that it waits for."""
        helm = self.helm.start("uninstall", "capstan", f"--namespace={NAMESPACE}")
        [hook] = await self._containers("job-name", 1)
        return helm, hook

    async def report_success(self, container):
        ref, status = Ref(PODS, NAMESPACE, container.name), {"status": {"phase": "Succeeded"}}
        await self._api.patch(ref, status, subresource="status")

    async def _containers(self, selector, count):
        async def pods_are_created():
            pods = await items(self._api, PODS, NAMESPACE, label_selector=selector)
            return len(pods) == count and pods

        made = [
            Container(self._image, self._plane, pod, self._folder)
            for pod in await eventually(pods_are_created)
        ]
        self.containers += made
        return made


@pytest.fixture
async def chart(image, control_plane, real_api, tmp_path):
    # The API server refuses pods that do not meet this standard.
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    metadata = {"name": NAMESPACE, "labels": labels}
    await control_plane.apply([{"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}])
    installation = Installation(image, control_plane, real_api, tmp_path)
    yield installation
    for container in installation.containers:
        container.stop()


@pytest.fixture
def collector():
    with Collector() as receiver:
        yield receiver


def variables(environment):
    return [{"name": name, "value": value} for name, value in environment.items()]


async def install_on_a_control_plane_node(chart, cluster, values):
    """Left pending, Capstan's own pods would be demand."""
    await cluster.add_node("control", labels={CONTROL_PLANE: ""}, taints=[CONTROL_PLANE])
    containers = await chart.install(values)

    async def pods_are_scheduled():
        return all(pod["spec"].get("nodeName") for pod in await items(cluster.workload, PODS))

    await eventually(pods_are_scheduled)
    return containers


def user_of(process):
    return Path(f"/proc/{process.pid}").stat().st_uid


async def start(container):
    process = await container.start()
    await process.until(lambda: container.passes("readinessProbe"), "readiness")
    assert await container.passes("livenessProbe")
    assert user_of(process) != 0


async def logged(container, event_type):
    output = await container.execute("capstan", "history", f"--kind={event_type}", "-o", "jsonl")
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


async def until_equal(container, measure, expected):
    async def matches():
        return await measure() == expected

    await container.process.until(matches, f"{expected!r}")


async def until_traced(container, collector, *names):
    def one_trace_has_them_all():
        traces = (collector.trace(span.trace_id) for span in [*collector.spans])
        return any(set(names) <= {span.name for span in trace} for trace in traces)

    await container.process.until(one_trace_has_them_all, f"a trace with {names}")


async def until_scale_up_is_traced(container, collector):
    await until_traced(container, collector, "scale-up", "pods-pending", "start-node")


async def until_running(container, cluster, count):
    async def running():
        return len(await cluster.running_pods("web"))

    await until_equal(container, running, count)


async def scale_down(container, cluster, collector):
    await cluster.scale_workload("web", 0)
    await until_equal(container, lambda: cluster.machines("workers"), [])
    await until_traced(container, collector, "removal", "machine-deletion")
    assert await cluster.replicas("workers") == 0


async def assert_nothing_was_forbidden(container, cluster):
    async def reasons():
        events = [
            e for api in (cluster.workload, cluster.management) for e in await items(api, EVENTS)
        ]
        return {"TriggeredScaleUp", "ScaleDown"} <= {event["reason"] for event in events}

    await container.process.until(reasons)
    assert "status" in (await cluster.workload.get(STATUS))["data"]
    assert 'events_total{result="failed"} 0' in (await container.get("/metrics"))[1]
    assert "forbid" not in container.process.output.lower()
    # As the manual has it, where the controller's pid is 1.
    check = f"tail -z -n +4 /proc/{container.process.pid}/cmdline | xargs -0 capstan check -o json"
    report = json.loads(await container.execute("sh", "-c", check))
    assert [group["group"] for group in report["groups"]] == ["MachineDeployment/default/workers"]


async def test_on_one_cluster_it_scales_hands_over_and_releases(real_cluster, chart, collector):
    cluster = real_cluster
    # The boot lasts until the test lets it finish.
    await cluster.add_group("workers", fault=BootFault.NEVER_BOOTS)
    values = {"replicas": 2, "flags": HASTY, "env": variables(collector.environment)}
    first, second = await install_on_a_control_plane_node(chart, cluster, values)
    await start(first)
    await start(second)
    await cluster.add_workload("web", cpu="3")
    await first.process.until(lambda: cluster.machines("workers"))

    first.process.kill()
    await second.process.until_output("CapacityAdopted")
    await second.process.until(lambda: logged(second, "DuplicateSuppressed"))
    await cluster.repair_group("workers")
    await until_running(second, cluster, 1)
    assert await cluster.replicas("workers") == 1
    assert [len(await logged(each, "ScaleUpDecided")) for each in (first, second)] == [1, 0]

    await cluster.scale_workload("web", 2)
    await until_running(second, cluster, 2)
    await until_scale_up_is_traced(second, collector)
    await scale_down(second, cluster, collector)
    await assert_nothing_was_forbidden(second, cluster)
    await uninstall_with_a_taint_in_place(second, cluster, chart)


async def uninstall_with_a_taint_in_place(controller, cluster, chart):
    patient = {"cluster.x-k8s.io/autoscaling-options-scaledownunneededtime": "1h"}
    [node] = await cluster.add_group("idle", replicas=1, annotations=patient)
    await until_equal(controller, lambda: cluster.taint_keys(node), [SOFT_TAINT])

    # The controller is not told to stop, as if its kubelet were slow. It leads for as long as it
    # can, and the hook has to take the Lease from it.
    handovers = (await cluster.workload.get(LEASE))["spec"]["leaseTransitions"]
    helm, hook = await chart.begin_uninstall()
    await hook.start()

    assert await hook.process.exit_status() == 0, hook.process.output
    assert (await cluster.workload.get(LEASE))["spec"]["leaseTransitions"] == handovers + 1
    assert await controller.process.exit_status() == 1
    assert "lost the Lease" in controller.process.output
    await chart.report_success(hook)
    assert await helm.exit_status() == 0, helm.output
    assert await cluster.taint_keys(node) == []


async def test_from_the_management_cluster_it_scales_a_separate_one(
    split_cluster, workload_plane, chart, collector, tmp_path
):
    cluster = split_cluster
    await cluster.add_group("workers")
    flags = HASTY | {"node-group-auto-discovery": "clusterapi:namespace=default,clusterName=demo"}
    values = {
        "layout": "kubeconfig-incluster",
        "kubeconfigs": {"workload": {"secret": "demo-capstan"}},
        "flags": flags,
        "env": variables(collector.environment),
    }
    remote = Helm(tmp_path / "remote", workload_plane.kubeconfig)
    await remote.install(values | {"rbac": {"only": "workload"}}, "kube-system")
    token = await workload_plane.service_account_token("kube-system", "capstan")
    kubeconfig = workload_plane.write_kubeconfig(tmp_path / "kubeconfig", token).read_text()
    metadata = {"namespace": NAMESPACE, "name": "demo-capstan"}
    await cluster.management.create(
        SECRETS, {"metadata": metadata, "stringData": {"value": kubeconfig}}
    )
    [controller] = await chart.install(values)
    await start(controller)

    await cluster.add_workload("web", cpu="3")
    await until_running(controller, cluster, 1)
    await until_scale_up_is_traced(controller, collector)
    assert await cluster.replicas("workers") == 1
    await scale_down(controller, cluster, collector)

    await assert_nothing_was_forbidden(controller, cluster)
    assert await controller.process.terminate() == 0
    assert not (await cluster.workload.get(LEASE))["spec"].get("holderIdentity")
    with pytest.raises(NotFound):
        await cluster.management.get(LEASE)


async def test_a_dry_run_decides_and_check_names_the_rules_for_going_live(
    real_cluster, chart, control_plane
):
    await real_cluster.add_group("workers")
    values = {"dryRun": True, "flags": {"kube-client-qps": 50}}
    [controller] = await install_on_a_control_plane_node(chart, real_cluster, values)
    await start(controller)
    await real_cluster.add_workload("web", cpu="3")
    await controller.process.until_output("Would scale up")
    assert "forbid" not in controller.process.output.lower()

    check = controller.spawn("capstan", "check", "-o", "json")
    assert await check.exit_status() == 1
    for number, missing in enumerate(json.loads(check.output)["missing_permissions"]):
        await control_plane.apply(granting(f"added{number}", missing))

    async def check_passes():
        return await controller.spawn("capstan", "check").exit_status() == 0

    await eventually(check_passes)


def granting(name, missing):
    kind = "Role" if missing["namespace"] else "ClusterRole"
    scope = {"namespace": missing["namespace"]} if missing["namespace"] else {}
    common = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": name, **scope}}
    binding = {
        "kind": f"{kind}Binding",
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": NAMESPACE, "name": "capstan"}],
    }
    return [common | {"kind": kind, "rules": [missing["rule"]]}, common | binding]
