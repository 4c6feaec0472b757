import pytest

from tests.world import minutes

pytestmark = pytest.mark.virtual_time


def warnings(caplog):
    return [message for message in caplog.messages if "template source is 'declared'" in message]


async def test_the_flag_is_warned_of_at_every_start(world, autoscaler, caplog):
    await world.add_group("published")
    await world.add_group("silent", declares="nothing")

    await autoscaler.start(template_source="declared")
    await world.scale_group("published", 1)
    await autoscaler.run_for(minutes(1))
    [warning] = warnings(caplog)
    assert warning.endswith("memory, MachineDeployment/default/silent cannot grow.")

    await autoscaler.restart()
    await autoscaler.run_for(minutes(1))
    assert warnings(caplog) == [warning, warning]


async def test_an_annotation_is_warned_of_for_its_group_alone(world, autoscaler, caplog):
    await world.add_group("plain")
    await autoscaler.start()
    await autoscaler.run_for(minutes(1))
    assert warnings(caplog) == []

    declared = {"cluster.x-k8s.io/autoscaling-options-templatesource": "declared"}
    await world.add_group("edited", annotations=declared)
    await autoscaler.run_for(minutes(1))

    [warning] = warnings(caplog)
    assert "for MachineDeployment/default/edited." in warning
