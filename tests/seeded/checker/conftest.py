import pytest

from tests.seeded.checker.impostor import Impostor


@pytest.fixture
async def us(world):
    await world.add_group("a", replicas=2, maximum=3)
    return Impostor(world, await world.group("a"), await world.machines("a"))
