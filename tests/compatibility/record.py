"""How the compressed files in format1/ were made.

It imports the first release, so it runs only from a checkout of 66de205:

    PYTHONPATH=. python path/to/record.py path/to/format1

That release runs each situation below in its embedded cluster. After every commit and every write
of an intent, the log and the cluster's objects are copied, as a kill would have left them.
"""

# The import sorter takes modules that have moved since for those of other packages.
# ruff: noqa: I001

import io
import json
import lzma
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import Executor, Future
from contextlib import ExitStack, closing, redirect_stdout
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

from controller.cli.main import main
from controller.model.event import Sequel
from controller.model.events.removal import MachineRemoved, RemovalDecided
from controller.model.events.scale_up import ScaleUpDecided
from controller.runtime.journal import Journal
from controller.simulation.autoscaler import Autoscaler
from controller.simulation.embedded import embedded_cluster
from controller.simulation.provider import BootFault
from controller.simulation.virtual_time import run_in_virtual_time
from store.postgres.writer import PostgresWriter
from store.reader import LogReader
from tests.simulation.removal_situations import GROUP, SITUATIONS, prepare
from tests.testbed.postgres import running_postgres


async def scale_up(world, autoscaler):
    await world.add_group(GROUP, replicas=1, minimum=1)
    await world.add_workload("web", replicas=3, cpu="3")
    await autoscaler.start()
    await world.until_running("web", 3)


async def underused(world, autoscaler, settings=(), **options):
    *busy, idle = await world.add_group(GROUP, replicas=3, minimum=2, **options)
    await world.add_workload("busy", replicas=2, on=busy, cpu="3")
    await world.add_workload("small", on=[idle], cpu="500m")
    await autoscaler.start(**dict(settings))
    await autoscaler.until(MachineRemoved)


async def own_drain(world, autoscaler):
    await underused(world, autoscaler, {"drain_by": "autoscaler"})


async def pool(world, autoscaler):
    await underused(world, autoscaler, kind="MachinePool")


async def rollout(world, autoscaler):
    trial = await prepare(world, SITUATIONS["on-delete-middle"], minimum=3)
    busy = [name for name in trial.before if name != trial.victim]
    await world.add_workload("busy", replicas=3, on=busy, cpu="3")
    await autoscaler.start()
    await autoscaler.until(MachineRemoved)


async def never_booted(world, autoscaler):
    await world.add_group(GROUP, replicas=1, minimum=1)
    await world.break_group(GROUP, BootFault.NEVER_BOOTS)
    await world.scale_group(GROUP, 2)
    await autoscaler.start()
    await autoscaler.until(MachineRemoved)


class Inline(Executor):
    def __init__(self, *arguments, **options):
        pass

    def submit(self, work):
        future = Future()
        future.set_result(work())
        return future


async def record(situation, folder, checkpoints, postgres=None):
    async with embedded_cluster() as world:
        autoscaler = Autoscaler(world, folder / "capstan.db")
        folder.mkdir(parents=True)
        server, points = world.management_server, []

        def copy(moment):
            if not autoscaler.events(ScaleUpDecided | RemovalDecided):
                return
            point = folder / f"{len(points):02}-{moment}"
            point.mkdir()
            points.append(point)
            objects = [
                [group, plural, document]
                for (group, plural), table in server._registry.tables.items()
                for document in table.objects.values()
            ]
            cluster = {"time": world.clock.now().isoformat(), "objects": objects}
            (point / "cluster.json").write_text(json.dumps(cluster))
            if postgres:
                options = ("--no-owner", "--rows-per-insert=100", f"--file={point / 'log.sql'}")
                subprocess.run([postgres._programs / "pg_dump", *options, postgres.url], check=True)
            else:
                with (
                    closing(sqlite3.connect(autoscaler.store)) as log,
                    closing(sqlite3.connect(point / "log.sqlite")) as duplicate,
                ):
                    log.backup(duplicate)

        commit = Journal._commit

        async def commit_and_copy(journal, events, now):
            entries = await commit(journal, events, now)
            event = entries[-1].event if entries else None
            if checkpoints and isinstance(event, ScaleUpDecided | RemovalDecided | Sequel):
                await journal.checkpoint()
                copy(f"logged-{getattr(event, 'step', type(event).__name__)}")
            return entries

        def written(write):
            kind = write.ref.resource.kind
            if write.client == "capstan" and kind not in ("Event", "ConfigMap") and not checkpoints:
                copy(f"{write.verb}-{kind}")

        server.subscribe(written)
        with ExitStack() as stack:
            stack.enter_context(patch.object(Journal, "_commit", commit_and_copy))
            if postgres:
                postgres.empty()
                stack.enter_context(patch("store.postgres.pool.ThreadPoolExecutor", Inline))
                writer = PostgresWriter(postgres.url, "")
                target = "controller.simulation.autoscaler.LogWriter"
                stack.enter_context(patch(target, lambda *_, **__: writer))
            await situation(world, autoscaler)
            await autoscaler.run_for(timedelta(seconds=5))
            await autoscaler.kill()
        intents = autoscaler.events(ScaleUpDecided | RemovalDecided)
        assert len(intents) == 1, intents
        outcome = {
            "replicas": [intents[0].replicas_before, await world.replicas(GROUP)],
            "victims": [victim.machine for victim in getattr(intents[0], "victims", ())],
            "drain_by": autoscaler.settings.drain_by,
        }
        (folder / "outcome.json").write_text(json.dumps(outcome))
    for path in folder.glob("capstan.db*"):
        path.unlink()


def ask(log, *arguments):
    with redirect_stdout(io.StringIO()) as output:
        main([*arguments, f"--store={log}", "--output=json"])
    return json.loads(output.getvalue())


def answers(log):
    """The whole history, and `why` about all that it names, each at the last time that it does."""
    history = ask(log, "history", "--observations", "--steps", "--limit=0")
    decided = ask(log, "history", "--limit=0")["events"]
    times = {subject: event["time"] for event in decided for subject in event["subjects"]}
    questions = [["why", subject] for subject in times]
    questions += [["why", subject, f"--at={time}"] for subject, time in times.items()]
    return {"history": history, "why": [[each, ask(log, *each)] for each in questions]}


async def copy_to_postgres(source, postgres):
    postgres.empty()
    with LogReader(source) as reader:
        records = list(reader.read())
        checkpoints = {
            each.seq: each
            for each in map(reader.latest_checkpoint, range(len(records) + 1))
            if each
        }
    with patch("store.postgres.pool.ThreadPoolExecutor", Inline):
        async with PostgresWriter(postgres.url, "") as writer:
            for record in records:
                await writer.append([record])
                if record.seq in checkpoints:
                    await writer.save_checkpoint(checkpoints[record.seq])


if __name__ == "__main__":
    format1 = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as name, running_postgres() as postgres:
        root = Path(name) / "interrupted"
        for situation in (scale_up, underused, own_drain, pool, rollout, never_booted):
            folder = root / situation.__name__
            run_in_virtual_time(record(situation, folder / "folded", checkpoints=False))
            run_in_virtual_time(record(situation, folder / "checkpointed", checkpoints=True))
            if situation in (scale_up, rollout):
                run_in_virtual_time(record(situation, folder / "postgres", True, postgres))
        with tarfile.open(format1 / "interrupted.tar.xz", "w:xz", preset=9) as archive:
            archive.add(root, ".")
        day = shutil.copy(format1 / "day.sqlite", name)
        run_in_virtual_time(copy_to_postgres(day, postgres))
        options = ("--no-owner", "--rows-per-insert=100", postgres.url)
        dump = subprocess.check_output([postgres._programs / "pg_dump", *options])
        (format1 / "day.sql.xz").write_bytes(lzma.compress(dump))
        (format1 / "answers.json.xz").write_bytes(lzma.compress(json.dumps(answers(day)).encode()))
