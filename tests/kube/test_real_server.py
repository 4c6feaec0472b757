"""Following, credentials and the Lease on the real control plane."""

import asyncio
import json
from contextlib import aclosing
from random import Random

import pytest

from controller.kube.api import Expired, Forbidden, Query, Ref
from controller.kube.lease import Lease, LeaseTiming
from controller.kube.reflector import (
    Changed,
    Interrupted,
    ListFinished,
    Page,
    Resumed,
    list_and_watch,
)
from controller.kube.resources import CONFIG_MAPS, LEASES, NODES, SECRETS
from controller.runtime.system_clock import SystemClock
from tests.kube.connecting import connect
from tests.testbed.control_plane import items
from tests.testbed.process import Process, flags
from tests.testbed.waiting import PATIENCE_SECONDS, eventually

MAPS = Query(CONFIG_MAPS, "default")
RBAC = "rbac.authorization.k8s.io"


async def add_map(api, name, **fields):
    return await api.create(
        CONFIG_MAPS, {"metadata": {"namespace": "default", "name": name}, **fields}
    )


async def names_until(notices, kind):
    names = []
    async with asyncio.timeout(PATIENCE_SECONDS):
        while True:
            notice = await anext(notices)
            raws = notice.items if isinstance(notice, Page) else [getattr(notice, "raw", None)]
            names += [json.loads(bytes(raw))["metadata"]["name"] for raw in raws if raw]
            if isinstance(notice, kind):
                return names


async def test_nothing_is_missed_across_a_restart_and_a_compaction(control_plane, real_api):
    async with aclosing(list_and_watch(real_api, MAPS, Random(0))) as notices:
        assert await names_until(notices, ListFinished) == []
        # The server escapes each of these, which makes an event of 6 MB.
        await add_map(real_api, "large", data={"text": "<" * 1_000_000})
        assert await names_until(notices, Changed) == ["large"]
        first_page = json.loads(await real_api.list(Query(CONFIG_MAPS), limit=1))

        control_plane.stop_api_server()
        await names_until(notices, Interrupted)
        await control_plane.etcd.compact()
        await control_plane.start_api_server()
        await add_map(real_api, "missed")
        assert "missed" in await names_until(notices, ListFinished | Resumed)
    with pytest.raises(Expired):
        await real_api.list(Query(CONFIG_MAPS), continue_token=first_page["metadata"]["continue"])


async def test_a_pod_can_do_what_its_role_allows_and_no_more(control_plane, tmp_path):
    named = {"metadata": {"name": "reader"}}
    rule = {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "reader"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "reader"}],
    }
    await control_plane.apply(
        [
            {"apiVersion": "v1", "kind": "ServiceAccount", **named},
            {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRole", **named, "rules": [rule]},
            {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRoleBinding", **named, **binding},
        ]
    )
    token = await control_plane.service_account_token("default", "reader")
    async with connect(environ=control_plane.pod_environment(tmp_path, "expired")) as both:
        (tmp_path / "token").write_text(token)

        async def nodes_are_readable():
            try:
                return await items(both.workload, NODES) == []
            except Forbidden:
                return False

        await eventually(nodes_are_readable)
        with pytest.raises(Forbidden, match="system:serviceaccount:default:reader"):
            await items(both.workload, SECRETS)


async def test_the_lease_passes_to_and_from_a_client_go_elector(control_plane, real_api, tmp_path):
    """The scheduler stands in for Cluster Autoscaler: both use client-go's elector."""
    clock, ref = SystemClock(), Ref(LEASES, "kube-system", "shared")
    timing = LeaseTiming(600, 500, 0.1)
    lease = Lease(
        real_api, clock, namespace="kube-system", name="shared", identity="us", timing=timing
    )
    await lease.acquire()
    settings = flags(
        kubeconfig=control_plane.kubeconfig,
        secure_port=0,
        v=4,
        leader_elect_resource_name="shared",
        leader_elect_lease_duration="3s",
        leader_elect_renew_deadline="2900ms",
        leader_elect_retry_period="200ms",
    )
    program = control_plane.processes["kube-scheduler"].command[0]
    rival = Process([program, *settings], tmp_path / "rival.log")
    try:
        await rival.until_output("lock is held by us and has not yet expired")
        await lease.release()
        await rival.until_output("successfully acquired lease")
    finally:
        rival.kill()
    killed_at = clock.monotonic()
    async with asyncio.timeout(PATIENCE_SECONDS):
        await lease.acquire()
    assert clock.monotonic() - killed_at >= 3
    spec = (await real_api.get(ref))["spec"]
    assert (spec["holderIdentity"], spec["leaseTransitions"]) == ("us", 2)
