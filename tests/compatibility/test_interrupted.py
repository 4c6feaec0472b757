"""The first release is killed in the middle of a change, and this one takes over.

format1/interrupted.tar.xz holds its log and the cluster's objects at each such point; see
record.py. A `folded` log has no checkpoint, and ends just before the outcome of a write. The others
end in a checkpoint.
"""

import json
import tarfile
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime
from pathlib import PurePath

import pytest

from controller.model.events.removal import MachineRemoved, RemovalAbandoned, RemovalDecided
from controller.model.events.scale_up import ScaleUpAbandoned, ScaleUpDecided
from controller.simulation import names
from controller.simulation.documents import dig, name_of
from controller.simulation.kinds import INFRA_MACHINES, MACHINE_DEPLOYMENTS, MACHINE_POOLS, MACHINES
from controller.simulation.virtual_time import run_in_virtual_time
from store.postgres.writer import PostgresWriter
from tests.acting.removal.rig import resizes, traces
from tests.compatibility.released import FORMAT_1, ask, restore_dump
from tests.simulator import autoscaler as simulated
from tests.simulator.embedded import embedded_cluster
from tests.world import minutes

ARCHIVE = FORMAT_1 / "interrupted.tar.xz"
GROUP_RECEIPT = "capstan.cluster.x-k8s.io/group-receipt"
UNHELD = ("pool/checkpointed/06-logged-mark", "pool/folded/01-patch-Machine")
"""That release marked a pool's victim without hooks, and the provider deletes it at once."""


def points():
    with tarfile.open(ARCHIVE) as archive:
        files = [PurePath(name) for name in archive.getnames()]
    return sorted(str(file.parent) for file in files if file.name == "cluster.json")


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interrupted")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def store(point, recordings, request, monkeypatch):
    if (log := recordings / point / "log.sqlite").exists():
        return log
    dump = (recordings / point / "log.sql").read_bytes()
    url = restore_dump(request.getfixturevalue("postgres"), dump)
    monkeypatch.setattr(simulated, "LogWriter", lambda *_, **__: PostgresWriter(url, ""))
    # Virtual time would run on while a thread waits for the server.
    monkeypatch.setattr(ThreadPoolExecutor, "submit", _at_once)
    return url


def _at_once(executor, work):
    future = Future()
    future.set_result(work())
    return future


@pytest.mark.parametrize("point", [each for each in points() if each not in UNHELD])
def test_the_change_is_finished_exactly_once(point, recordings, store, capsys, no_own_errors):
    cluster, wanted = _recorded(recordings / point)
    run_in_virtual_time(_take_over(store, cluster, wanted))

    assert ask(capsys, store, "verify")["sound"]
    types = [event["type"] for event in ask(capsys, store, "history", "--limit=0")["events"]]
    assert sum(map(types.count, (ScaleUpDecided.__name__, RemovalDecided.__name__))) == 1
    assert not {ScaleUpAbandoned.__name__, RemovalAbandoned.__name__} & {*types}
    assert types.count(MachineRemoved.__name__) == len(wanted["victims"])


@pytest.mark.parametrize("point", UNHELD)
def test_a_victim_that_nothing_holds_is_replaced_and_costs_no_other_machine(
    point, recordings, store, capsys, no_own_errors
):
    cluster, wanted = _recorded(recordings / point)
    before, _ = wanted["replicas"]
    wanted["replicas"] = [before, before]
    # The idle replacement would get a soft taint, which looks like a trace that we left.
    run_in_virtual_time(_take_over(store, cluster, wanted, max_bulk_soft_taint_count=0))
    assert ask(capsys, store, "verify")["sound"]


def _recorded(folder):
    files = folder / "cluster.json", folder.with_name("outcome.json")
    return [json.loads(file.read_text()) for file in files]


async def _take_over(store, cluster, wanted, **settings):
    # With the seed of the recording, new objects would get the names of the old.
    async with embedded_cluster(seed=1) as world:
        _restore(world, cluster)
        server = world.management_server
        (group,) = [*server.objects(MACHINE_DEPLOYMENTS), *server.objects(MACHINE_POOLS)]
        resource = MACHINE_POOLS if group["kind"] == "MachinePool" else MACHINE_DEPLOYMENTS
        if resource is MACHINE_POOLS:
            # The upgrade step for pools in CHANGELOG.md.
            await world.annotate(resource, name_of(group), names.HONOURS_MARKS, "true")
        victims = {key.rpartition("/")[2] for key in wanted["victims"]}
        staying = {*map(name_of, server.objects(MACHINES))} - victims

        autoscaler = simulated.Autoscaler(world, store)
        await autoscaler.start(drain_by=wanted["drain_by"], **settings)
        await autoscaler.run_for(minutes(5))
        await autoscaler.kill()

        before, after = wanted["replicas"]
        was_written = dig(group, "spec.replicas") == after
        assert resizes(world, resource.kind) == ([] if was_written else [(before, after)])
        machines = {*map(name_of, server.objects(MACHINES))}
        assert staying <= machines and machines.isdisjoint(victims) and len(machines) == after
        assert await traces(world) == []
        assert await world.pending_pods() == []


def _restore(world, cluster):
    world.clock.jump(datetime.fromisoformat(cluster["time"]) - world.clock.now())
    registry = world.management_server._registry
    for group, plural, document in cluster["objects"]:
        labels = document["metadata"].get("labels", {})
        if plural == INFRA_MACHINES.plural and names.POOL_NAME in labels:
            # Today's model of a cloud has a label of its own for a pool's instances.
            labels[names.CLOUD_POOL] = labels[names.POOL_NAME]
        if plural == "machinesets":
            # Cluster API takes its copy off again, by a memory that a restored model lacks.
            document["metadata"].get("annotations", {}).pop(GROUP_RECEIPT, None)
        registry.storage.put(registry.tables[group, plural], document, "restore", "create")
