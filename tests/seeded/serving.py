"""The autoscaler as `capstan run` wires it: behind the rate limit, and with all its reports."""

import asyncio
from contextlib import asynccontextmanager
from functools import partial

from controller.kube.connections import Connections
from controller.kube.rate_limit import limited
from controller.model.settings import Settings
from controller.runtime.journal import Journal
from controller.runtime.leadership import LeaseLost
from controller.runtime.service import Service
from controller.runtime.supervisor import Supervisor
from controller.simulation.process import LOG_ID_PREFIX
from controller.telemetry.catalog import METRICS
from controller.telemetry.meters import Meters, MetricScope
from store.errors import LogFullError
from store.writer import LogWriter
from tests.simulator.autoscaler import Autoscaler

_UNCOUNTED = {metric.name: lambda value, labels: None for metric in METRICS}


class ServingAutoscaler(Autoscaler):
    def __init__(self, cluster, store, name, *, is_scraped):
        super().__init__(cluster, store, name)
        self.settings = Settings()
        self.meters = Meters() if is_scraped else None
        self.journal = None
        self.stop = asyncio.Event()
        """As SIGTERM sets it."""

    @property
    def state(self):
        return self.journal.state

    async def _run(self):
        self.stop = asyncio.Event()
        rate = self.settings.kube_client_qps, self.settings.kube_client_burst
        workload, workload_spare = limited(self.workload, *rate)
        management, management_spare = limited(self.management, *rate)
        apis = Connections(workload, management, "", "", workload_spare, management_spare)
        try:
            await Supervisor(partial(self._term, apis)).run(self.stop)
        except* (LeaseLost, LogFullError):
            pass  # The process exits for a rival, and if it cannot create its log.

    @asynccontextmanager
    async def _term(self, apis):
        log_id = f"{LOG_ID_PREFIX}{self.cluster.seed}-{self.identity}"
        async with LogWriter(self.store, driver=self.driver, new_log_id=log_id) as log:
            self.journal = await Journal.restore(log, self.clock)
            self.journal.subscribe(self._publish)
            try:
                yield Service(
                    apis,
                    self.journal,
                    settings=self.settings,
                    clock=self.clock,
                    identity=self.identity,
                    metrics=self.meters.scope() if self.meters else MetricScope(_UNCOUNTED, [], {}),
                    send_span=None,
                )
            finally:
                self.journal = None
