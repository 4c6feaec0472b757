"""A fleet in virtual time: embedded clusters, their Secrets, and replicas that share a store."""

import asyncio
import base64
import json
import logging
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta

import pytest

from controller.fleet.cluster_runner import SharedResources
from controller.fleet.clusters import FLAG_PREFIX
from controller.fleet.context import ApiClients, FleetContext
from controller.fleet.release import release_fleet
from controller.fleet.replica import Replica
from controller.fleet.watches import SharedWatches
from controller.kube.api import Query
from controller.kube.resources import EVENTS, LEASES, SECRETS
from controller.model.settings import Settings
from controller.runtime.records import to_entry
from controller.simulation import kinds, names
from controller.telemetry.meters import Meters
from store.drivers import InlineDriver
from store.errors import StoreError
from store.reader import LogReader
from store.writer import LogWriter
from tests.audit.replaying import check_replays
from tests.service import samples
from tests.simulator.embedded import embedded_cluster


def kubeconfig(server, user=None, **cluster):
    return json.dumps(
        {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": server, **cluster}}],
            "users": [{"name": "u", "user": {"token": "first-token"} if user is None else user}],
        }
    ).encode()


def secret_fields(cluster, text):
    return {
        "metadata": {"labels": {names.CLUSTER_NAME: cluster}},
        "data": {"value": base64.b64encode(text).decode()},
    }


async def until_hooked(process, verb="patch", kind="Machine"):
    """Returns while the reply to a write is held up. The first on a Machine sets the hook."""
    reached = asyncio.Event()

    async def hang(request):
        reached.set()
        await asyncio.Future()

    process.management.after_write(hang, verb=verb, kind=kind)
    await asyncio.wait_for(reached.wait(), 600)


class Store:
    """One folder for all replicas, as a database would be. It can be away, or fail as told."""

    def __init__(self, folder):
        self.failure = None
        self.failing = ""
        """Only the logs of Clusters whose key ends with this."""
        self._folder = folder

    def elsewhere(self):
        (self._folder / "elsewhere").mkdir()
        return Store(self._folder / "elsewhere")

    def go_away(self):
        self.failure = StoreError("the database is away")

    def path(self, cluster):
        return self._folder / f"{cluster.rpartition('/')[2]}.db"

    def events(self, cluster, kind=object):
        if not self.path(cluster).exists():
            return []
        with LogReader(self.path(cluster)) as log:
            return [e.event for e in map(to_entry, log.read()) if isinstance(e.event, kind)]

    @asynccontextmanager
    async def log_of(self, cluster):
        def check():
            if self.failure and cluster.endswith(self.failing):
                raise self.failure

        class Writer(LogWriter):
            async def append(self, records):
                check()
                await super().append(records)

        check()
        async with Writer(self.path(cluster), driver=InlineDriver(), new_log_id=cluster) as log:
            yield log


class Process:
    """A replica. Its connections are the clients of its name on each server."""

    def __init__(self, fleet, name, store=None, **settings):
        self.name = name
        self.management = fleet.server.client(name)
        self.meters = Meters()
        self.spans = []
        self.sources = {}
        self._fleet = fleet
        self._stop = asyncio.Event()
        clients = ApiClients(self.management, self.management, "the management cluster")
        self.context = FleetContext(
            Settings(fleet=True, **settings),
            {},
            fleet.clock,
            clients,
            SharedWatches(self.management),
            lambda: clients,
            self._workload_clients,
        )
        shared = SharedResources((store or fleet.store).log_of, self.meters, self.spans.append)
        self.replica = Replica(self.context, shared, name)
        self.task = None

    def launch(self):
        self.task = asyncio.create_task(self.replica.run(self._stop))
        return self

    def metrics(self):
        return samples(self.meters.scrape().decode())

    def leading(self):
        """The Clusters that it sees whole and may act on."""
        prefix = "cluster_autoscaler_cluster_safe_to_autoscale{cluster=default/"
        return sorted(k[len(prefix) : -1] for k, v in self.metrics().items() if v and prefix in k)

    async def stop(self):
        self._stop.set()
        await self.task
        await self.context.watches.close()

    async def kill(self):
        if self.task:
            self.task.cancel()
            with suppress(asyncio.CancelledError):
                await self.task
        await self.context.watches.close()

    @asynccontextmanager
    async def _workload_clients(self, source):
        server = (await source.load(rejected=False)).server
        self.sources[server] = source
        api = self._fleet.endpoints[server].client(self.name)
        yield ApiClients(api, api, server)


class Fleet:
    def __init__(self, first, stack, folder):
        self.server, self.clock = first.management_server, first.clock
        self.store = Store(folder)
        self.clusters = {}
        self.endpoints = {}
        self.processes = []
        self._first = first
        self._stack = stack

    async def add(self, *cluster_names, nodes=1):
        """Each has one group, which bears its name. The first of a test must be called a."""
        for name in cluster_names:
            cluster = self._first
            if name != cluster.cluster:
                cluster = await self._stack.enter_async_context(cluster.neighbour(name))
            self.clusters[name] = cluster
            self.endpoints[f"https://{name}.test"] = cluster.workload_server
            fields = secret_fields(name, kubeconfig(f"https://{name}.test"))
            fields["metadata"] |= {"namespace": "default", "name": f"{name}-kubeconfig"}
            await cluster.management.create(SECRETS, fields)
            await cluster.add_group(f"{name}-workers", replicas=nodes, minimum=1, boot_seconds=5)
        return [self.clusters[name] for name in cluster_names]

    async def set_kubeconfig(self, name, text):
        cluster = self.clusters[name]
        ref = cluster.ref(SECRETS, f"{name}-kubeconfig")
        await cluster.management.patch(ref, secret_fields(name, text))

    async def set_flag(self, name, flag, value):
        await self.clusters[name].annotate(kinds.CLUSTERS, name, FLAG_PREFIX + flag, value)

    async def label(self, name, **labels):
        await self.clusters[name].patch(kinds.CLUSTERS, name, metadata={"labels": labels})

    def process(self, name="one", **settings):
        self.processes.append(Process(self, name, **settings))
        return self.processes[-1]

    async def start(self, name="one", *, leading=None, **settings):
        process = self.process(name, **settings).launch()
        await self.until(process.leading, equals=sorted(leading or self.clusters))
        return process

    async def release(self, wait=timedelta(seconds=30), **settings):
        return await release_fleet(self.process("release", **settings).context, "release", wait)

    async def until(self, condition, **options):
        def checked():
            for process in self.processes:
                if process.task and process.task.done() and not process.task.cancelled():
                    process.task.result()
            return condition()

        return await self._first.until(checked, **options)

    def holders(self):
        """By the Lease's name, without that of the fleet."""
        return {
            lease["metadata"]["name"].partition(".")[2]: lease["spec"].get("holderIdentity")
            for lease in self.server.objects(LEASES)
        }

    async def is_growing(self, name, within=5):
        """Whether a pod that needs a node gets one asked for."""
        cluster, group = self.clusters[name], f"{name}-workers"
        before = await cluster.replicas(group)
        count = before + 1 - len(await cluster.pods())
        for number in range(max(count, 0)):
            await cluster.add_pod(f"{name}-pod-{before}-{number}", cpu="3")
        with suppress(TimeoutError):
            return await self.until(
                lambda: cluster.replicas(group), equals=before + 1, within=within
            )
        return False

    async def warnings_about(self, name):
        listed = await self._first.management.list(Query(EVENTS, "default"))
        return [
            event["message"]
            for event in json.loads(listed)["items"]
            if (event["reason"], event["involvedObject"]["name"]) == ("NotAutoscaled", name)
        ]


@pytest.fixture
async def fleet(tmp_path, caplog):
    """Every log that a test leaves must replay, and nothing may have crashed unasked."""
    async with AsyncExitStack() as stack:
        first = await stack.enter_async_context(
            embedded_cluster(cluster="a", separate_servers=True)
        )
        made = Fleet(first, stack, tmp_path)
        yield made
        for process in made.processes:
            await process.kill()
    for name in made.clusters:
        if made.store.events(name):
            check_replays(made.store.path(name))
    crashes = [r for r in caplog.get_records("call") if r.levelno >= logging.ERROR and r.exc_info]
    unasked = [r.exc_text for r in crashes if "SabotageError" not in r.exc_text]
    assert not unasked, unasked[0]
