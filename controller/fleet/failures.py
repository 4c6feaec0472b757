"""Tells the fleet's operator, and the Cluster's owner, why a Cluster is not autoscaled."""

import asyncio
import logging
import uuid
from contextlib import suppress

from controller.fleet.clusters import FleetCluster
from controller.fleet.context import FleetContext
from controller.fleet.overrides import BadAnnotations
from controller.kube.access import ConnectionConfigError
from controller.kube.api import ApiError, Json
from controller.kube.resources import EVENTS
from controller.model.codec import UnreadableEvent
from controller.model.names import FIELD_MANAGER
from controller.model.terminal import inert
from controller.observing.messages import stable_message, truncate
from controller.runtime.exceptions import leaves
from controller.runtime.leadership import LeaseLost
from controller.telemetry import catalog
from controller.telemetry.meters import MetricScope
from store.errors import StoreError

logger = logging.getLogger(__name__)

REPEAT_SECONDS = 1800
"""A failure is reported again before its Event expires, which takes an hour."""
_EVENT_SECONDS = 5
_LONGEST_MESSAGE = 1000


class Unhealthy(Exception):
    """What would fail the health check of a process with one cluster."""


_CAUSES: dict[str, tuple[type[Exception], ...]] = {
    "annotations": (BadAnnotations,),
    "connection": (ConnectionConfigError, ApiError, LeaseLost),
    "log": (StoreError, UnreadableEvent),
    "health": (Unhealthy,),
}
_BUG = "bug"
# The details of these are about the fleet's own installation, and so not for a Cluster's owner.
_PUBLIC_MESSAGES = {"log": "its log cannot be used", "health": "its controller is unhealthy"}


class FailureReporter:
    def __init__(self, context: FleetContext, metrics: MetricScope) -> None:
        self._context = context
        self._metrics = metrics
        self._last: tuple[str, float] | None = None

    async def report(self, error: Exception, member: FleetCluster | None) -> None:
        cause, text = _classify(error)
        self._metrics.add(catalog.FLEET_FAILURES, 1, cause)
        now, problem = self._context.clock.monotonic(), stable_message(text)
        if self._last and self._last[0] == problem and now - self._last[1] < REPEAT_SECONDS:
            return
        self._last = problem, now
        level = logging.ERROR if cause == _BUG else logging.WARNING
        what = "Not autoscaled" if member else "Not released yet"
        logger.log(level, "%s: %s", what, text, exc_info=error if cause == _BUG else None)
        if member and not self._context.settings.dry_run:
            with suppress(ApiError, TimeoutError):
                async with asyncio.timeout(_EVENT_SECONDS):
                    event = self._event(member, _PUBLIC_MESSAGES.get(cause, text))
                    await self._context.management.api.create(EVENTS, event)

    def reset(self) -> None:
        self._last = None

    def _event(self, member: FleetCluster, text: str) -> Json:
        time = f"{self._context.clock.now():%Y-%m-%dT%H:%M:%SZ}"
        identity = {"namespace": member.namespace, "name": member.name, "uid": member.uid}
        name = f"{member.name}.{uuid.uuid4().hex[:16]}"
        return {
            "metadata": {"namespace": member.namespace, "name": name},
            "involvedObject": {"apiVersion": member.api_version, "kind": "Cluster", **identity},
            "type": "Warning",
            "reason": "NotAutoscaled",
            "message": truncate(inert(text), _LONGEST_MESSAGE),
            "count": 1,
            "firstTimestamp": time,
            "lastTimestamp": time,
            "source": {"component": FIELD_MANAGER},
        }


def _classify(error: Exception) -> tuple[str, str]:
    found = [(_cause_of(leaf), leaf) for leaf in leaves(error)]
    cause, leaf = max(found, key=lambda pair: pair[0] == _BUG)
    crash = f"its controller has crashed ({type(leaf).__name__}), which is a bug"
    return cause, crash if cause == _BUG else str(leaf)


def _cause_of(error: BaseException) -> str:
    return next((cause for cause, kinds in _CAUSES.items() if isinstance(error, kinds)), _BUG)
