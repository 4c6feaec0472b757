import base64

import aiohttp

from tests.testbed.process import Process, flags, free_port

_MAX_TRANSACTION_SIZE = 128
_KEYS_PER_PAGE = 20_000


def _encoded(key: str) -> str:
    return base64.b64encode(key.encode()).decode()


class Etcd:
    def __init__(self, program, folder):
        self.url = f"http://127.0.0.1:{free_port()}"
        peer = f"http://127.0.0.1:{free_port()}"
        settings = flags(
            data_dir=folder / "etcd",
            listen_client_urls=self.url,
            advertise_client_urls=self.url,
            listen_peer_urls=peer,
            initial_advertise_peer_urls=peer,
            initial_cluster=f"default={peer}",
            quota_backend_bytes=8 * 2**30,
            heartbeat_interval=20,
            election_timeout=200,
        )
        self.process = Process([program, *settings], folder / "etcd.log")

    async def ready(self) -> bool:
        try:
            await self.keys()
        except aiohttp.ClientError:
            return False
        return True

    async def keys(self) -> set[str]:
        keys, start = [], "/registry/"
        while True:
            span = {"key": _encoded(start), "range_end": _encoded("/registry0")}
            answer = await self._call("range", {**span, "keys_only": True, "limit": _KEYS_PER_PAGE})
            keys += (base64.b64decode(pair["key"]).decode() for pair in answer.get("kvs", ()))
            if not answer.get("more"):
                return set(keys)
            start = keys[-1] + "\0"

    async def delete(self, keys):
        deletions = [{"request_delete_range": {"key": _encoded(key)}} for key in keys]
        for start in range(0, len(deletions), _MAX_TRANSACTION_SIZE):
            await self._call("txn", {"success": deletions[start : start + _MAX_TRANSACTION_SIZE]})

    async def compact(self):
        """Drops all history, so that older versions and continue tokens expire."""
        answer = await self._call("put", {"key": _encoded("/compacted")})
        await self._call("compaction", {"revision": answer["header"]["revision"]})

    async def _call(self, method, body):
        url = f"{self.url}/v3/kv/{method}"
        async with aiohttp.request("POST", url, json=body, raise_for_status=True) as answer:
            return await answer.json(content_type=None)
