"""Up to 1.5.7, and in 1.6.0 to 1.6.3, Cluster API does not always rank a deleting Machine first."""

import pytest

from controller.model.events.removal import RemovalAbandoned
from tests.acting.removal.rig import NO_CHOOSING, order_removal, rigged
from tests.acting.removal.test_protocol import before_1_9  # noqa: F401 - a fixture
from tests.planning.disruption.stories import BRISK, why_kept
from tests.simulation.removal_situations import GROUP
from tests.simulator.cluster_api.names import OLD_RANKING
from tests.world import minutes

pytestmark = [pytest.mark.virtual_time, pytest.mark.usefixtures("before_1_9")]


async def old_group(world, order):
    options = {"deletion_order": order, "annotations": {OLD_RANKING: ""}}
    nodes = await world.add_group(GROUP, replicas=3, **options)
    await world.mark(nodes[0])
    return nodes


@pytest.mark.parametrize("order", ["Random", "Oldest", "Newest"])
async def test_no_other_machine_goes(tmp_path, order):
    async with rigged(tmp_path, cluster_api_versions=("v1beta1",)) as (world, autoscaler):
        *others, victim = await old_group(world, order)
        await autoscaler.start(**NO_CHOOSING)
        await order_removal(autoscaler, victim)
        await autoscaler.run_for(minutes(3))

        refusals = [each.reason.code for each in autoscaler.events(RemovalAbandoned)]
        left = sorted(await world.machine_names(GROUP))
        refused = ([*others, victim], ["OrderNeedsNewerClusterApi"])
        assert (left, refusals) == ((others, []) if order == "Random" else refused)


async def test_the_planner_says_why(tmp_path):
    async with rigged(tmp_path, cluster_api_versions=("v1beta1",)) as (world, autoscaler):
        nodes = await old_group(world, "Oldest")
        await autoscaler.start(**BRISK)
        await autoscaler.run_for(minutes(2))
        assert why_kept(autoscaler, nodes[-1]).code == "OrderNeedsNewerClusterApi"
