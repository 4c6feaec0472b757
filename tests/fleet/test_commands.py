"""`capstan release --fleet` and `capstan check --fleet`."""

import asyncio
from datetime import timedelta

import pytest

from controller.checking.fleet import check_fleet
from controller.cli.check import as_text
from controller.kube.resources import SECRETS
from controller.model.settings import Settings
from controller.runtime.leadership import lease_for
from tests.acting.removal.rig import traces
from tests.fleet.rig import kubeconfig, until_hooked
from tests.service import QUICK_SCALE_DOWN

pytestmark = pytest.mark.virtual_time


async def check(fleet, **settings):
    return await check_fleet(fleet.process("check", **settings).context, timedelta(minutes=1))


def codes(report):
    return [finding.code for finding in report.findings]


async def test_release_clears_members_and_former_members_and_deletes_the_leases(fleet):
    a, b = await fleet.add("a", "b", nodes=2)
    for name in "ab":
        await fleet.label(name, scaled="yes")
    one = await fleet.start(fleet_selector="scaled", **QUICK_SCALE_DOWN)
    await until_hooked(one)
    await one.kill()
    await fleet.label("b", scaled=None)
    assert await traces(a) and await traces(b)

    findings = await fleet.release(fleet_selector="scaled")

    assert findings.problems == []
    assert {line.partition(":")[0] for line in findings.changes} == {
        "Cluster default/a",
        "Cluster default/b",
    }
    assert await traces(a) == await traces(b) == []
    assert fleet.holders() == {}


async def test_release_is_previewed_and_goes_ahead_beside_cluster_autoscaler(fleet):
    [a] = await fleet.add("a", nodes=2)
    one = await fleet.start(**QUICK_SCALE_DOWN)
    await until_hooked(one)
    await one.kill()
    theirs = lease_for(a.workload, a.clock, Settings(), "cluster-autoscaler-7d9c-x2x")
    await theirs.acquire()
    leading = asyncio.create_task(theirs.keep())
    left, holders = await traces(a), fleet.holders()

    preview = await fleet.release(dry_run=True)
    assert any("would remove pre-drain" in line for line in preview.changes)
    assert (await traces(a), fleet.holders()) == (left, holders)

    assert (await fleet.release()).problems == []
    assert (await traces(a), theirs.held) == ([], True)
    leading.cancel()


async def test_release_leaves_a_running_fleet_alone(fleet):
    [a] = await fleet.add("a", nodes=2)
    one = await fleet.start(scale_down_delay_after_add="0")
    left = await fleet.until(lambda: traces(a))

    findings = await fleet.release()

    assert findings.problems == [
        "Cluster default/a: its Lease is held by one. Stop that replica first."
    ]
    assert await traces(a) == left
    assert one.leading() == ["a"]


async def test_release_gets_past_a_cluster_without_a_secret_but_names_an_unreachable_one(fleet):
    a, b, c = await fleet.add("a", "b", "c", nodes=2)
    one = await fleet.start(scale_down_delay_after_add="0")
    await fleet.until(lambda: traces(c))
    await one.stop()
    await a.management.delete(a.ref(SECRETS, "a-kubeconfig"))
    b.workload_server.client("release").disconnect()

    findings = await fleet.release()

    assert findings.problems == ["Cluster default/b: connection refused"]
    assert "Cluster default/a: its Nodes were not looked at" in findings.changes[0]
    assert await traces(c) == []
    assert list(fleet.holders()) == ["default.b"]


async def test_check_reports_on_each_cluster_and_writes_nothing(fleet):
    _, _, _, d = await fleet.add("a", "b", "c", "d")
    await fleet.set_kubeconfig("b", kubeconfig("https://b.test", {"tokenFile": "token"}))
    await fleet.set_flag("c", "store", "other.db")
    d.workload_server.client("check").disconnect()

    report = await check(fleet)

    assert {key: codes(each) for key, each in report.clusters.items()} == {
        "default/a": [],
        "default/b": ["SecretUnusable"],
        "default/c": ["BadAnnotation"],
        "default/d": ["Unreachable"],
    }
    document = report.document()
    assert (document["ok"], document["findings"]) == (False, [])
    [group] = document["clusters"][0]["groups"]
    assert group["group"] == "MachineDeployment/default/a-workers"
    assert "4 Clusters checked, 3 with findings\n\nNo-go" in as_text(report)
    assert [write for write in fleet.server.history if write.client == "check"] == []


async def test_the_timeout_of_check_also_ends_the_wait_for_a_connection(fleet):
    _, b = await fleet.add("a", "b")
    b.workload_server.client("check").latency_seconds = 60
    began = fleet.clock.monotonic()

    report = await check_fleet(fleet.process("check").context, timedelta(seconds=5))

    assert [codes(each) for each in report.clusters.values()] == [[], ["TimedOut"]]
    assert fleet.clock.monotonic() - began < 6


@pytest.mark.parametrize("kind", ["Secret", "Lease"])
async def test_check_names_a_permission_that_the_fleet_lacks(fleet, kind):
    await fleet.add("a")
    fleet.server.client("check").refuse(403, kind=kind)

    report = await check(fleet)

    assert [each.resource for each in report.common.missing] == [f"{kind.lower()}s"]
    assert report.has_findings


async def test_check_finds_a_selector_that_selects_nothing(fleet):
    await fleet.add("a")

    assert codes((await check(fleet, fleet_selector="misspelt")).common) == ["NoClusters"]
