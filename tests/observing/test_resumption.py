"""A restart resumes the watches of large kinds. Here three objects make a kind large."""

import pytest

from controller.kube.resources import NAMESPACES, PODS
from controller.model.facts.pods import Pod
from controller.model.facts.watches import WatchPosition
from controller.model.profiles import SchedulerConfig
from controller.observing import resumption
from tests.world import minutes

pytestmark = pytest.mark.virtual_time


@pytest.fixture(autouse=True)
async def stopped(world, autoscaler, monkeypatch):
    monkeypatch.setattr(resumption, "WORTH_RESUMING", 3)
    await world.add_group("a", replicas=1)
    await world.add_workload("web", replicas=4, cpu="500m")
    await world.until_running("web", 4)
    await autoscaler.start()
    await autoscaler.run_for(minutes(1))
    await autoscaler.kill()


@pytest.fixture
def pod_lists(autoscaler, monkeypatch):
    """The page sizes that were asked for. One is only a question about the newest version."""
    limits, list_of = [], type(autoscaler.workload).list

    async def noting(self, query, *, limit=0, **options):
        if query.resource == PODS and self.name == autoscaler.workload.name and limit != 1:
            limits.append(limit)
        return await list_of(self, query, limit=limit, **options)

    monkeypatch.setattr(type(autoscaler.workload), "list", noting)
    return limits


async def assert_view_is_right(world, autoscaler):
    await autoscaler.run_for(minutes(2))
    pods = {f"default/{pod['metadata']['name']}" for pod in await world.find(PODS)}
    assert autoscaler.state.ledger.synced
    assert autoscaler.state.view.pods.keys() == pods


async def test_what_changed_meanwhile_is_seen_without_a_list(world, autoscaler, pod_lists):
    await world.scale_workload("web", 2)
    await world.add_workload("large", cpu="3500m")
    await autoscaler.start(max_nodes_total=9)

    await assert_view_is_right(world, autoscaler)
    assert pod_lists == []
    assert await world.replicas("a") == 2


async def test_the_log_shows_no_object_going_back(world, autoscaler, pod_lists, monkeypatch):
    monkeypatch.setattr(resumption, "LOGGING_SECONDS", 3600)
    await autoscaler.start()
    await world.add_workload("large", cpu="3500m")
    await world.until_running("large", 1)
    await autoscaler.run_for(minutes(1))
    logged = autoscaler.events(Pod)
    await autoscaler.restart()

    await assert_view_is_right(world, autoscaler)
    assert (autoscaler.events(Pod), pod_lists) == (logged, [])


@pytest.mark.parametrize("cause", ["settings", "cluster", "expired", "forbidden"])
async def test_it_lists_where_it_cannot_resume(world, autoscaler, pod_lists, cause):
    await world.scale_workload("web", 3)
    await world.until_running("web", 3)
    if cause == "cluster":
        await world.delete(NAMESPACES, "kube-system")
        await world.create(NAMESPACES, "kube-system")
    elif cause == "expired":
        autoscaler.workload.refuse(410, verb="watch", kind="Pod", times=1)
    elif cause == "forbidden":
        autoscaler.workload.refuse(403, verb="get", kind="Namespace", times=None)
    await autoscaler.start(
        **{"scheduler_config_file": SchedulerConfig(())} if cause == "settings" else {}
    )

    await assert_view_is_right(world, autoscaler)
    assert len(pod_lists) == 1
    assert ("Pod" in autoscaler.state.view.all(WatchPosition)) == (cause != "forbidden")


async def test_a_quiet_cluster_logs_no_further_position(autoscaler):
    await autoscaler.start()
    await autoscaler.run_for(minutes(1))
    logged = autoscaler.events(WatchPosition)
    await autoscaler.run_for(minutes(30))
    assert logged == autoscaler.events(WatchPosition) != []
