"""A controller with its reports, health and orderly stop, in the embedded cluster."""

import asyncio
import json
import logging
from contextlib import suppress

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from controller.kube.api import Query, Ref
from controller.kube.connections import Connections
from controller.kube.resources import CONFIG_MAPS, EVENTS
from controller.model.events.lifecycle import ViewSynced
from controller.model.settings import Settings
from controller.runtime.journal import Journal
from controller.runtime.service import Service
from controller.telemetry.meters import Meters
from store.drivers import InlineDriver
from store.writer import LogWriter

STATUS = Ref(CONFIG_MAPS, "kube-system", "cluster-autoscaler-status")


def samples(scrape):
    """By `name{label=value,...}`, with the labels sorted and the empty ones left out."""
    found = {}
    for family in text_string_to_metric_families(scrape):
        for sample in family.samples:
            labels = ",".join(f"{k}={v}" for k, v in sorted(sample.labels.items()) if v)
            found[f"{sample.name}{{{labels}}}" if labels else sample.name] = sample.value
    return found


async def kubernetes_events(api, reason=""):
    found = json.loads(await api.list(Query(EVENTS)))["items"] or []
    return [event for event in found if reason in ("", event["reason"])]


async def status_of(api):
    return yaml.safe_load((await api.get(STATUS))["data"]["status"])


class Replica:
    """Its connections, entries and spans outlive a restart; its metrics do not."""

    def __init__(self, world, folder, name="capstan"):
        self.world = world
        self.api = world.workload_server.client(name)
        self.spare_api = world.workload_server.client(f"{name}-reports")
        self.store = folder / f"{name}.db"
        self.entries = []
        self.spans = []
        self.task = None
        self._name = name
        self._starts = 0

    def launch(self, **settings):
        self._starts += 1
        self._stop, self.meters, self.service = asyncio.Event(), Meters(), None
        self.task = asyncio.create_task(self._run(Settings(**settings)))

    async def start(self, **settings):
        logged = len(self.entries)
        self.launch(**settings)
        await self.until(
            lambda: (
                any(isinstance(each.event, ViewSynced) for each in self.entries[logged:])
                and not self.service.readiness_failure()
            )
        )

    async def until(self, condition, within=3600):
        def holds():
            if self.task.done():
                self.task.result()
            return condition()

        await self.world.until(holds, within=within)

    async def until_logged(self, kind, count=1):
        await self.until(lambda: len(self.logged(kind)) >= count)
        return self.logged(kind)[count - 1]

    def logged(self, kind):
        return [entry for entry in self.entries if isinstance(entry.event, kind)]

    def metrics(self):
        return samples(self.meters.scrape().decode())

    def signal(self):
        self._stop.set()

    async def stop(self):
        """Returns the seconds that it took."""
        began = self.world.clock.monotonic()
        self.signal()
        await self.task
        return self.world.clock.monotonic() - began

    async def kill(self):
        if self.task and not self.task.done():
            self.task.cancel()
            with suppress(asyncio.CancelledError):
                await self.task

    async def _run(self, settings):
        self.driver = InlineDriver()
        async with LogWriter(self.store, driver=self.driver, new_log_id=self._name) as log:
            self.journal = await Journal.restore(log, self.world.clock)
            self.journal.subscribe(self.entries.extend)
            self.service = Service(
                Connections(self.api, self.api, "", "", self.spare_api, self.spare_api),
                self.journal,
                settings=settings,
                clock=self.world.clock,
                identity=f"{self._name}-{self._starts}",
                metrics=self.meters.scope(),
                send_span=self.spans.append,
            )
            await self.service.run(self._stop)


@pytest.fixture
async def replica(world, tmp_path, caplog):
    """Not started yet. A fault in a report is only logged, so that fails the test here."""
    made = Replica(world, tmp_path)
    yield made
    await made.kill()
    faults = [r for r in caplog.get_records("call") if r.levelno >= logging.ERROR and r.exc_info]
    assert not faults, faults[0].exc_text


QUICK_SCALE_DOWN = {"scale_down_unneeded_time": "30s", "scale_down_delay_after_add": "30s"}
