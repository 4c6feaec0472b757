import asyncio
import sys
from dataclasses import replace
from random import Random

import pytest

from controller.kube.api import Forbidden, Ref, Unreachable
from controller.kube.resources import CONFIG_MAPS, NODES, PODS
from controller.model.event import Gone
from controller.model.facts.groups import (
    InfraKind,
    InfraTemplate,
    Priorities,
    Unreadable,
    Unwatched,
)
from controller.model.facts.pods import Pod
from controller.model.names import PRIORITY_CONFIG_MAP
from controller.model.settings import Settings
from controller.observing import informer, watch_specs
from controller.observing.discovery import Discovery
from controller.observing.observer import MAX_BACKLOG_SECONDS, Observer
from controller.simulation import kinds
from controller.simulation.virtual_time import VirtualClock
from controller.state.view import View
from tests.observing.documents import INFRASTRUCTURE, MAX, document, owned_by, scalable
from tests.simulator.server import ApiServer

pytestmark = pytest.mark.virtual_time

TEMPLATES = f"SimulatedMachineTemplate.{INFRASTRUCTURE}/default"
GROUP = "MachineDeployment/default/a"


class World:
    """One API server, and a caller that folds what an observer hands over."""

    def __init__(self):
        self.server = ApiServer(VirtualClock())
        self.admin = self.server.client("admin")
        self.api = self.server.client("capstan")
        self.view = View()
        self.task = None

    async def start(self, **settings):
        await self.stop()
        self.observer = Observer(self.api, self.api, Settings(**settings), Random(0))
        self.task = asyncio.create_task(self.observer.run())
        return await self.settle()

    async def stop(self):
        if self.task:
            self.task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await self.task

    def drain(self, limit=2000):
        self.observer.changed.clear()
        events = self.observer.changes(self.view, limit)
        for event in events:
            if isinstance(event, Gone):
                assert self.view.find(event.kind, event.key)
                assert event.kind != "Shape" or not self.view.pods_by_shape[event.key]
                self.view.remove(event.kind, event.key)
            else:
                assert not isinstance(event, Pod) or event.shape in self.view.shapes
                self.view.put(event, 0)
        assert all(self.view.pods_by_shape[shape] for shape in self.view.shapes)
        return events

    async def settle(self, seconds=1):
        """Drains only when told to, as the controller does."""
        events = []
        try:
            async with asyncio.timeout(seconds):
                while await self.observer.changed.wait():
                    events += self.drain()
        except TimeoutError:
            return [f"-{e.kind}" if isinstance(e, Gone) else type(e).__name__ for e in events]

    async def add(self, resource, body):
        await self.admin.create(resource, body | {"apiVersion": resource.api_version})

    async def add_pod(self, name, cpu="1", **spec):
        containers = [{"name": "app", "resources": {"requests": {"cpu": cpu}}}]
        metadata = {"name": name, "namespace": "default"}
        await self.add(PODS, {"metadata": metadata, "spec": {"containers": containers} | spec})

    async def delete_pod(self, name):
        await self.admin.delete(Ref(PODS, "default", name), grace_seconds=0)

    async def add_group(self):
        await self.add(kinds.MACHINE_DEPLOYMENTS, scalable())
        await self.add(kinds.INFRA_TEMPLATES, document("SimulatedMachineTemplate", "small"))

    async def patch_group(self, patch):
        await self.admin.patch(Ref(kinds.MACHINE_DEPLOYMENTS, "default", "a"), patch)


@pytest.fixture
async def world():
    world = World()
    yield world
    await world.stop()


async def test_the_view_is_stale_until_everything_is_listed(world):
    observer = Observer(world.api, world.api, Settings(), Random(0))
    assert observer.stale
    assert observer.cluster_api is None

    await world.add_group()
    await world.start()

    assert (world.observer.stale, world.observer.drained) == (None, True)
    assert world.observer.cluster_api.ref(GROUP) == Ref(kinds.MACHINE_DEPLOYMENTS, "default", "a")
    assert world.observer.cluster_api.ref("default/m") == Ref(kinds.MACHINES, "default", "m")


async def test_a_heartbeat_a_relist_and_a_restart_yield_nothing(world):
    await world.add_group()
    await world.add_pod("p")
    await world.add(NODES, {"metadata": {"name": "n1"}})
    assert {"Group", "InfraTemplate", "InfraKind", "Shape", "Pod", "Node"} <= {*await world.start()}

    await world.admin.patch(Ref(NODES, None, "n1"), {"metadata": {"annotations": {"beat": "1"}}})
    assert await world.settle() == []

    world.api.disconnect()
    await world.patch_group({"metadata": {"annotations": {"beat": "1"}}})
    assert await world.settle() == []
    assert world.observer.stale
    world.server.compact()
    world.api.reconnect()
    assert await world.settle(60) == []
    assert world.observer.stale is None

    assert await world.start() == []


async def test_a_shape_lasts_from_before_its_first_pod_until_after_its_last(world):
    await world.start()
    await world.add_pod("p")
    await world.add_pod("q")
    assert await world.settle() == ["Shape", "Pod", "Pod"]

    await world.delete_pod("p")
    await world.delete_pod("q")
    await world.add_pod("r")
    await asyncio.sleep(1)
    assert await world.settle() == ["-Pod", "-Pod", "Pod"]

    await world.delete_pod("r")
    await world.add_pod("r", cpu="2")
    await asyncio.sleep(1)
    assert await world.settle() == ["Shape", "Pod", "-Shape"]

    finished = {"status": {"phase": "Succeeded"}}
    await world.admin.patch(Ref(PODS, "default", "r"), finished, subresource="status")
    assert await world.settle() == ["-Pod", "-Shape"]


async def test_what_was_deleted_while_we_were_away_is_gone(world):
    await world.add_pod("p")
    await world.start()
    await world.stop()
    await world.delete_pod("p")

    assert await world.start() == ["-Pod", "-Shape"]


@pytest.mark.parametrize("seed", range(5))
async def test_small_drains_amid_churn_and_relists_end_at_the_truth(world, seed):
    rng, pods = Random(seed), set()
    await world.start()
    for _ in range(150):
        name = f"p{rng.randrange(12)}"
        await (world.delete_pod(name) if name in pods else world.add_pod(name, rng.choice("123")))
        pods ^= {name}
        if rng.random() < 0.1:
            world.api.cut_watches()
            world.server.compact()
        await asyncio.sleep(rng.choice([0, 0, 0.3]))
        if rng.random() < 0.4:
            assert len(world.drain(limit=5)) <= 5
    await world.settle(30)

    assert world.observer.stale is None
    assert world.view.pods.keys() == {f"default/{name}" for name in pods}
    assert await world.start() == []


async def test_an_unreadable_object_loses_its_fact_until_it_is_repaired(world):
    await world.add_group()
    await world.start()

    await world.patch_group({"spec": {"paused": "yes"}})
    await world.add_pod("bad", cpu="lots", nodeName="n1")
    await world.add_pod("good")
    await world.settle()
    assert (list(world.view.groups), list(world.view.pods)) == ([], ["default/good"])
    assert "spec.paused" in world.view.all(Unreadable)[GROUP].problem
    assert world.view.all(Unreadable)["Pod/default/bad"].node == "n1"
    assert world.observer.stale is None

    await world.patch_group({"spec": {"paused": None}})
    await world.delete_pod("bad")
    await world.settle()
    assert (list(world.view.groups), list(world.view.all(Unreadable))) == ([GROUP], [])


async def test_a_fault_in_a_decoder_ends_no_watch_and_quotes_nothing(world, monkeypatch):
    def fail(*_):
        raise KeyError("password")

    await world.start()
    with monkeypatch.context() as patch:
        patch.setattr(watch_specs, "decode_group", fail)
        await world.add_group()
        assert await world.settle() == ["Unreadable"]
    assert "password" not in world.view.all(Unreadable)[GROUP].problem

    await world.patch_group({"spec": {"replicas": 3}})
    assert (await world.settle())[:2] == ["Group", "-Unreadable"]


async def test_a_set_is_a_group_only_while_no_deployment_owns_it(world):
    await world.add(kinds.MACHINE_SETS, scalable(kind="MachineSet"))
    await world.start()
    assert list(world.view.groups) == list(world.view.sets) == ["MachineSet/default/a"]

    adopted = {"metadata": {"ownerReferences": owned_by("MachineDeployment")}}
    await world.admin.patch(Ref(kinds.MACHINE_SETS, "default", "a"), adopted)
    await world.settle()

    assert not world.view.groups
    assert world.view.sets["MachineSet/default/a"].group == GROUP


async def test_a_missing_permission_is_named_with_the_rule_to_add(world):
    fault = world.api.refuse(403, kind="Machine")
    await world.start()
    assert world.observer.stale.source == "Machine"
    assert 'apiGroups: ["cluster.x-k8s.io"], resources: [machines]' in world.observer.stale.error

    fault.lift()
    await world.settle(20)
    assert world.observer.stale is None


async def test_a_missing_crd_is_named_and_found_once_installed(world):
    world.server.serve(kinds.MACHINE_SETS, ())
    await world.start()
    assert "no CRD for MachineSet.cluster.x-k8s.io" in world.observer.stale.error

    world.server.serve(kinds.MACHINE_SETS, ("v1beta1",))
    await world.settle(20)
    assert world.observer.stale is None
    assert world.observer.cluster_api.resources["MachineSet"].version == "v1beta1"


async def test_nothing_is_addressed_while_it_is_unknown_whether_pools_are_served(
    world, monkeypatch
):
    locate, is_away = Discovery.locate, True

    async def unless_away(self, kind, *arguments):
        if is_away and kind == "MachinePool":
            raise Unreachable("connection refused")
        return await locate(self, kind, *arguments)

    monkeypatch.setattr(Discovery, "locate", unless_away)
    await world.start()
    assert world.observer.cluster_api is None

    is_away = False
    await world.settle(20)
    assert world.observer.cluster_api.ref("MachinePool/default/a").resource == kinds.MACHINE_POOLS


async def test_the_version_can_be_chosen_and_must_be_served(world):
    await world.start(capi_version="v1beta1")
    assert {r.version for r in world.observer.cluster_api.resources.values()} == {"v1beta1"}

    await world.start(capi_version="v1")
    assert "served as v1beta2, v1beta1, not as v1." in world.observer.stale.error


async def test_a_version_that_stops_being_served_is_replaced(world):
    world.server.serve(kinds.MACHINES, ("v1beta1",))
    await world.start()

    world.server.serve(kinds.MACHINES, ("v1beta2",))
    world.api.cut_watches()
    await world.settle(30)

    assert world.observer.stale is None
    assert world.observer.cluster_api.resources["Machine"].version == "v1beta2"


async def test_an_optional_kind_that_is_not_served_is_no_concern(world):
    world.server.serve(kinds.DRAIN_RULES, ())
    await world.start()

    assert world.observer.stale is None
    assert not world.view.all(Unwatched)


@pytest.mark.parametrize("verb", ["", "watch"])
async def test_a_forbidden_optional_kind_is_reported_once_and_blocks_nothing(world, verb):
    await world.add(kinds.MACHINE_POOLS, scalable(kind="MachinePool"))
    await world.start()

    fault = world.api.refuse(403, kind="MachinePool", verb=verb)
    world.api.cut_watches()
    assert await world.settle(120) == ["-Group", "Unwatched", "-InfraKind"]
    assert world.observer.stale is None
    assert "resources: [machinepools]" in world.view.all(Unwatched)["MachinePool"].error

    fault.lift()
    assert await world.settle(30) == ["Group", "-Unwatched", "InfraKind"]


async def test_a_template_is_read_in_the_version_that_serves_its_kind(world):
    await world.add_group()
    world.server.serve(kinds.INFRA_TEMPLATES, ("v1beta1",))

    events = await world.start()

    assert events[-2:] == ["InfraTemplate", "InfraKind"]
    assert list(world.view.all(InfraTemplate)) == [world.view.groups[GROUP].infrastructure]


async def test_forbidden_templates_never_make_the_view_stale(world):
    await world.add_group()
    fault = world.api.refuse(403, kind="SimulatedMachineTemplate")
    await world.start()
    assert world.observer.stale is None
    assert "simulatedmachinetemplates" in world.view.all(InfraKind)[TEMPLATES].error

    fault.lift()
    await world.settle(20)
    assert world.view.all(InfraKind)[TEMPLATES] == InfraKind(TEMPLATES)


async def test_templates_are_followed_only_while_a_node_group_uses_them(world):
    await world.add_group()
    await world.start()

    await world.patch_group({"metadata": {"annotations": {MAX: None}}})
    assert await world.settle() == ["Group", "-InfraKind", "-InfraTemplate"]

    world.api.requests.clear()
    world.api.cut_watches()
    await world.settle(5)
    assert world.api.requests["watch", "Pod"]
    assert not world.api.requests["watch", "SimulatedMachineTemplate"]


async def test_every_named_namespace_is_watched_and_the_rest_is_forgotten(world):
    for namespace in ("x", "y", "z"):
        await world.add(kinds.MACHINE_DEPLOYMENTS, scalable(namespace=namespace))
    await world.start()

    await world.start(node_group_auto_discovery=[f"clusterapi:namespace={n}" for n in "xy"])

    assert sorted(world.view.groups) == ["MachineDeployment/x/a", "MachineDeployment/y/a"]


async def test_the_priority_map_is_read_only_for_its_expander(world):
    for name in (PRIORITY_CONFIG_MAP, "other"):
        metadata = {"name": name, "namespace": "kube-system"}
        await world.add(CONFIG_MAPS, {"metadata": metadata, "data": {"priorities": "1: [a]"}})

    await world.start(expander="priority")
    assert [fact.tiers for fact in world.view.all(Priorities).values()] == [((1, ("a",)),)]

    assert await world.start() == ["-Priorities"]


async def add_priorities(world, namespace):
    metadata = {"name": PRIORITY_CONFIG_MAP, "namespace": namespace}
    await world.add(CONFIG_MAPS, {"metadata": metadata, "data": {"priorities": "1: [a]"}})


async def namespaces_of_priorities(world):
    await asyncio.sleep(5)
    world.drain()
    return [key.partition("/")[0] for key in world.view.all(Priorities)]


async def test_the_priority_map_is_found_in_any_namespace_and_ours_wins(world):
    await add_priorities(world, "autoscaling")
    await world.start(expander="priority")
    assert await namespaces_of_priorities(world) == ["autoscaling"]

    await add_priorities(world, "kube-system")
    assert await namespaces_of_priorities(world) == ["kube-system"]
    assert await world.start(expander="priority") == []

    await world.admin.delete(Ref(CONFIG_MAPS, "kube-system", PRIORITY_CONFIG_MAP))
    assert await namespaces_of_priorities(world) == ["autoscaling"]

    await world.start(expander="priority", any_namespace=False)
    assert await namespaces_of_priorities(world) == []


async def test_roles_for_one_namespace_still_reach_the_priority_map(world):
    await add_priorities(world, "kube-system")
    plain_list = world.api.list

    async def narrow_list(query, **options):
        if query.resource == CONFIG_MAPS and query.namespace is None:
            raise Forbidden(403, "at the cluster scope")
        return await plain_list(query, **options)

    world.api.list = narrow_list
    await world.start(expander="priority")

    assert await namespaces_of_priorities(world) == ["kube-system"]
    assert world.observer.stale is None


async def test_an_old_backlog_makes_the_view_stale(world):
    await world.start()
    await world.add_pod("p")
    await asyncio.sleep(1)
    assert world.observer.stale is None

    await asyncio.sleep(MAX_BACKLOG_SECONDS)
    assert world.observer.stale.error == informer.BACKLOG

    world.drain()
    assert world.observer.stale is None


async def test_a_caller_that_stops_draining_costs_bounded_memory_and_loses_nothing(
    world, monkeypatch
):
    monkeypatch.setattr(informer, "LIST_AHEAD", 5)
    monkeypatch.setattr(informer, "WATCH_AHEAD", 10)
    await world.start()
    for number in range(40):
        await world.add_pod(f"p{number}")
    await asyncio.sleep(1)

    assert world.observer.stale
    assert sum(isinstance(event, Pod) for event in world.drain()) == 10

    await world.settle()
    assert (len(world.view.pods), world.observer.stale) == (40, None)


async def test_a_long_list_lets_other_tasks_run(world):
    for number in range(450):
        await world.add_pod(f"p{number}")
    world.observer = Observer(world.api, world.api, Settings(), Random(0))
    world.task = asyncio.create_task(world.observer.run())

    while not world.view.pods:
        await world.observer.changed.wait()
        world.drain()

    assert len(world.view.pods) < 450


async def test_no_page_stays_in_memory_after_its_list(world, monkeypatch):
    pages, list_of = [], world.api.list

    async def noting(*arguments, **options):
        pages.append(await list_of(*arguments, **options))
        return pages[-1]

    monkeypatch.setattr(world.api, "list", noting)
    await world.add_pod("a")
    await world.start()

    pages.append(bytes(bytearray(100)))
    *listed, unused = map(sys.getrefcount, pages)
    assert set(listed) == {unused}


async def test_after_a_rebase_only_the_differences_come(world):
    for name in ("same", "resized", "gone"):
        await world.add_pod(name)
    await world.start()
    leaders, world.view = world.view, View()
    await world.delete_pod("gone")
    await world.delete_pod("resized")
    await world.add_pod("resized", cpu="2")
    await world.add_group()
    await world.start()

    seen, world.view = world.view, leaders
    world.observer.rebase(seen, leaders)

    changed = {event.key for event in world.drain() if isinstance(event, Pod | Gone)}
    await world.settle()
    assert changed == {"default/resized", "default/gone"}
    assert {*map(repr, leaders.facts())} == {*map(repr, seen.facts())}


async def test_a_rebase_takes_no_group_back_to_what_a_lagging_watch_shows(world):
    await world.add_group()
    await world.start()
    follower, seen = world.observer, world.view
    world.api.lag("MachineDeployment", 60)
    await world.patch_group({"spec": {"replicas": 4}})
    world.view = View()
    for fact in seen.facts():
        world.view.put(replace(fact, replicas=4) if fact.key == GROUP else fact, 0)

    follower.rebase(seen, world.view)

    world.drain()
    assert (world.view.groups[GROUP].replicas, follower.stale.source) == (4, "MachineDeployment")
    await world.settle()
    assert (world.view.groups[GROUP].replicas, follower.stale) == (4, None)
