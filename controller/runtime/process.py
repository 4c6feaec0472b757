"""Wires one controller to real clusters, a log file and the machine's clock."""

import logging
import socket
import uuid
from collections.abc import Mapping, Sequence
from random import Random

from controller.kube.connections import connect
from controller.model.event import Entry
from controller.model.settings import Settings
from controller.runtime.controller import Controller
from controller.runtime.journal import Journal
from controller.runtime.leadership import LeaseLost, as_leader, lease_for
from controller.runtime.records import retention_of
from controller.runtime.system_clock import SystemClock
from store.records import Retention
from store.writer import LogWriter

__all__ = ["LeaseLost", "run_process"]

logger = logging.getLogger(__name__)


async def run_process(settings: Settings, environ: Mapping[str, str]) -> None:
    clock = SystemClock()
    connecting = connect(
        environ=environ,
        kubeconfig=settings.kubeconfig,
        cloud_config=settings.cloud_config,
        cloud_config_authoritative=settings.clusterapi_cloud_config_authoritative,
        kubernetes_url=settings.kubernetes,
        qps=settings.kube_client_qps,
        burst=settings.kube_client_burst,
    )
    async with connecting as apis, LogWriter(settings.store) as log:
        journal = await Journal.restore(log, clock)
        journal.subscribe(_narrate)
        identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        lease = lease_for(apis.workload, clock, settings, identity)
        controller = Controller(
            apis.workload,
            apis.management,
            journal,
            settings=settings,
            clock=clock,
            rng=Random(),
            lease=lease,
        )
        await as_leader(lease, controller.run)


def _narrate(entries: Sequence[Entry]) -> None:
    for entry in entries:
        if retention_of(entry.event) is Retention.DECISION:
            logger.info("#%d %r", entry.seq, entry.event.describe())
