import pytest

from tests.store.contract.places import InDatabase
from tests.testbed.proxy import Proxy


@pytest.fixture
def place(postgres):
    return InDatabase(postgres.url)


@pytest.fixture
async def proxy(postgres):
    """`proxy.url` leads to the test's database, and gives up on it after two seconds."""
    async with Proxy(postgres.port) as proxy:
        port = proxy.url.rpartition(":")[2]
        proxy.url = postgres.url.replace(f":{postgres.port}/", f":{port}/") + "?connect_timeout=2"
        yield proxy
