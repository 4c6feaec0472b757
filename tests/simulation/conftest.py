import pytest

from tests.simulator.embedded import embedded_cluster


@pytest.fixture
async def cluster():
    async with embedded_cluster() as cluster:
        yield cluster
