import pytest

from tests.kube.loopback import LoopbackServer


@pytest.fixture
async def server(tmp_path):
    async with LoopbackServer(tmp_path / "server") as running:
        yield running
