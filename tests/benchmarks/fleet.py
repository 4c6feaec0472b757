"""One `capstan run --fleet` process with many small clusters.

The management cluster is a real API server. Each workload cluster is a stand-in with a port and a
certificate of its own, in this process. The logs are SQLite files on disk, or in PostgreSQL.
"""

import asyncio
import re
import resource
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from itertools import chain, count
from random import Random
from statistics import median, quantiles

import aiohttp
import msgspec

from controller.kube import reflector, resources
from controller.kube.api import Query, Ref
from controller.kube.client import WATCH_SECONDS
from controller.runtime.rest import REST_AFTER_SECONDS
from controller.simulation import kinds, names
from controller.simulation.documents import merge
from tests.benchmarks import blueprint
from tests.benchmarks import manifests as m
from tests.benchmarks.measuring import Stopwatch, cpu_seconds, heading, resident_mib, row
from tests.benchmarks.stand_in import StandIn
from tests.fleet.rig import secret_fields
from tests.simulator.groups import DetailedGroupDesign
from tests.testbed.capstan import Capstan
from tests.testbed.control_plane import ControlPlane
from tests.testbed.definitions import definitions
from tests.testbed.postgres import running_postgres
from tests.testbed.process import free_port

NODES, WORKLOADS, PODS_PER_NODE = 20, 30, 30
SCRAPE_SECONDS = 15
PATIENCE_SECONDS = 600
LONG_LEASES = (
    "--leader-elect-lease-duration=150s",
    "--leader-elect-renew-deadline=100s",
    "--leader-elect-retry-period=20s",
)
DESIGN = DetailedGroupDesign(
    name="workers",
    cluster=m.CLUSTER,
    namespace=m.NAMESPACE,
    boot_seconds=0,
    shutdown_seconds=0,
    node_cpu="32",
    node_memory="128Gi",
    maximum=10 * NODES,
)
NODE_NAMES = [f"workers-x7k2p-{index:05}" for index in range(NODES)]


def management_objects():
    deployment = m.deployment(DESIGN, NODES)
    machine_set = m.machine_set(deployment)
    yield kinds.CLUSTERS, m.cluster()
    yield kinds.INFRA_TEMPLATES, m.template(DESIGN)
    yield kinds.MACHINE_DEPLOYMENTS, deployment
    yield kinds.MACHINE_SETS, machine_set
    yield from ((kinds.MACHINES, m.machine(name, machine_set)) for name in NODE_NAMES)


def workload_objects(namespace):
    home = {"metadata": {"annotations": {"cluster.x-k8s.io/cluster-namespace": namespace}}}
    for name in NODE_NAMES:
        yield resources.NODES, merge(m.node(resources.NODES, name, DESIGN), home)
    replicas = NODES * PODS_PER_NODE // WORKLOADS
    for number in range(WORKLOADS):
        app = f"service-{number}"
        spec = m.pod_spec(app, 900, 256, blueprint.rules_for(app, 0 if number % 2 else 2))
        owner = blueprint.replica_set(app, blueprint.team(number), spec, replicas)
        yield resources.REPLICA_SETS, owner
        for index in range(replicas):
            yield resources.PODS, blueprint.pod_of(owner, index, NODE_NAMES[index % NODES])


async def register(api, namespace, kubeconfig):
    await api.create(resources.NAMESPACES, {"metadata": {"name": namespace}})
    secret = secret_fields(m.CLUSTER, kubeconfig.read_bytes())
    secret["metadata"] |= {"namespace": namespace, "name": f"{m.CLUSTER}-kubeconfig"}
    await api.create(resources.SECRETS, secret)
    own = {"namespace": namespace, "uid": None, "labels": {names.CLUSTER_NAME: m.CLUSTER}}
    for kind, document in management_objects():
        await api.create(kind, merge(document, {"metadata": own}))
        if status := document.get("status"):
            ref = Ref(kind, namespace, document["metadata"]["name"])
            await api.patch(ref, {"status": status}, subresource="status")


class Rig:
    def __init__(self, api, servers, processes, port):
        self.servers = servers
        self.processes = processes
        self.process = processes[0]
        self._api = api
        self._port = port
        self._giants = count()
        self._replicas = dict.fromkeys(servers, NODES)
        self._grown = {namespace: asyncio.Queue() for namespace in servers}

    async def follow_groups(self):
        async for notice in reflector.list_and_watch(
            self._api, Query(kinds.MACHINE_DEPLOYMENTS), Random()
        ):
            if isinstance(notice, reflector.Changed):
                group = msgspec.json.decode(notice.raw)
                namespace, replicas = group["metadata"]["namespace"], group["spec"]["replicas"]
                assert replicas - self._replicas[namespace] in (0, 1), "one pod needs one node"
                if replicas > self._replicas[namespace]:
                    self._replicas[namespace] = replicas
                    self._grown[namespace].put_nowait(time.perf_counter())

    async def reaction(self, namespace) -> float:
        """From a pod's being unschedulable until we see its group's replicas raised."""
        owner, pod = blueprint.giant(next(self._giants))
        began = time.perf_counter()
        self.servers[namespace].put(resources.REPLICA_SETS, owner)
        self.servers[namespace].put(resources.PODS, pod | {"status": m.UNSCHEDULABLE})
        return await asyncio.wait_for(self._grown[namespace].get(), PATIENCE_SECONDS) - began

    async def scrape(self) -> str:
        async with aiohttp.request("GET", f"http://127.0.0.1:{self._port}/metrics") as answer:
            return await answer.text()

    async def keep_scraping(self, seconds):
        while True:
            with Stopwatch() as watch:
                await self.scrape()
            seconds.append(watch.wall)
            await asyncio.sleep(SCRAPE_SECONDS)

    async def until_serving(self):
        def is_current():
            found = (re.findall(r".*event=ViewSynced.*", each.output) for each in self.processes)
            return len({re.search(r"tenant-\d+", line)[0] for line in chain(*found)}) == len(
                self.servers
            )

        await self.process.until(is_current, seconds=PATIENCE_SECONDS)


async def memory_alone(capstan, management, namespace, kubeconfig) -> float:
    discovery = f"--node-group-auto-discovery=clusterapi:namespace={namespace}"
    process = capstan.run(management, discovery, f"--kubeconfig={kubeconfig}", "--dry-run")
    try:
        await process.until_output("event=ViewSynced")
        return resident_mib(process.pid)
    finally:
        process.kill()


@asynccontextmanager
async def rigged(clusters, folder, store, flags=(), replicas=1):
    plane = ControlPlane(
        folder / "plane", scheduler=False, controllers=False, definitions=definitions()
    )
    async with AsyncExitStack() as stack:
        api = await stack.enter_async_context((await stack.enter_async_context(plane)).connect())
        servers, kubeconfigs = {}, {}
        for namespace in (f"tenant-{number}" for number in range(clusters)):
            (folder / namespace).mkdir()
            servers[namespace] = StandIn(workload_objects(namespace))
            serving = servers[namespace].serving(folder / namespace)
            kubeconfigs[namespace] = await stack.enter_async_context(serving)
        turns = asyncio.Semaphore(8)

        async def in_turn(namespace):
            async with turns:
                await register(api, namespace, kubeconfigs[namespace])

        await asyncio.gather(*map(in_turn, servers))
        capstan, port = Capstan(folder), free_port()
        management = f"--cloud-config={plane.kubeconfig}"
        alone = await memory_alone(capstan, management, *next(iter(kubeconfigs.items())))
        row("A process for each would take, MiB", f"{clusters} x {alone:.0f}")
        run = partial(capstan.run, "--fleet", management, f"--store={store}", *flags)
        processes = [run(port=port), *(run() for _ in range(replicas - 1))]
        for process in processes:
            stack.callback(process.kill)
        yield Rig(api, servers, processes, port)


def spread(seconds):
    return (
        f"{value:.2f}" for value in (median(seconds), quantiles(seconds, n=20)[-1], max(seconds))
    )


async def _at_rest(rig):
    def used():
        return sum(cpu_seconds(each.pid) for each in rig.processes)

    await asyncio.sleep(REST_AFTER_SECONDS + 2 * WATCH_SECONDS + 10)
    before = used()
    await asyncio.sleep(2 * SCRAPE_SECONDS)
    row("CPU at rest, % of a core", f"{(used() - before) * 50 / SCRAPE_SECONDS:.1f}")


def _show_warnings(rig):
    found = [*chain(*(re.findall(r" WARNING +(.*)", each.output) for each in rig.processes))]
    row("Warnings", len(found))
    for text, times in Counter(re.sub(r"\S*\d\S*", "…", each) for each in found).most_common():
        print(f"    {times} times: {text}")


async def measure(rig):
    pid, scrapes = rig.process.pid, []
    with Stopwatch() as start:
        await rig.until_serving()
    row(
        "Start until every view is current: clock and CPU, s",
        f"{start.wall:.1f}",
        f"{cpu_seconds(pid):.1f}",
    )
    async with asyncio.TaskGroup() as tasks:
        helpers = [tasks.create_task(rig.follow_groups())]
        helpers.append(tasks.create_task(rig.keep_scraping(scrapes)))
        await _at_rest(rig)
        row("", "median", "95%", "worst")
        singly = []
        for namespace in rig.servers:
            singly.append(await rig.reaction(namespace))
            await asyncio.sleep(0.2)
        row("Reaction to a pod, one cluster after another, s", *spread(singly))
        at_once = await asyncio.gather(*map(rig.reaction, rig.servers))
        row("Reaction to a pod in every cluster at once, s", *spread(at_once))
        row("Scrape, s", f"{median(scrapes):.2f}", "", f"{max(scrapes):.2f}")
        for helper in helpers:
            helper.cancel()
    memory = (f"{resident_mib(pid, peak=peak):.0f}" for peak in (False, True))
    row("Resident memory at the end and at its peak, MiB", *memory)
    _show_warnings(rig)
    with Stopwatch() as stop:
        assert await rig.process.terminate() == 0
    row("Stop, s", f"{stop.wall:.1f}")


async def _run(clusters, folder, store):
    async with rigged(clusters, folder, store) as rig:
        await measure(rig)


def _allow_many_files():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def run(clusters, folder, url=None):
    heading(
        f"{clusters} clusters of {NODES} nodes and {NODES * PODS_PER_NODE} pods in one process, "
        f"on {'PostgreSQL' if url else 'SQLite'}"
    )
    _allow_many_files()
    asyncio.run(_run(clusters, folder, url or folder / "logs"))


def run_on_postgres(clusters, folder):
    with running_postgres() as server:
        run(clusters, folder, server.new_database())


async def _replicas(clusters, folder, url):
    async with rigged(clusters, folder, url, LONG_LEASES, replicas=2) as rig:
        with Stopwatch() as start:
            await rig.until_serving()
        row("Start until every view is current, s", f"{start.wall:.0f}")
        following = asyncio.create_task(rig.follow_groups())
        await _at_rest(rig)
        reactions = [await rig.reaction(namespace) for namespace in [*rig.servers][::10]]
        following.cancel()
        row("Reaction in every tenth: median, 95%, worst, s", *spread(reactions))
        peaks = [resident_mib(each.pid, peak=True) for each in rig.processes]
        row("Resident memory at each one's peak, MiB", *(f"{each:.0f}" for each in peaks))
        _show_warnings(rig)


def run_replicas(clusters, folder):
    """With longer Leases, since this machine also plays all the API servers."""
    heading(f"{clusters} clusters on two replicas, with PostgreSQL")
    _allow_many_files()
    with running_postgres() as server:
        asyncio.run(_replicas(clusters, folder, server.new_database()))
