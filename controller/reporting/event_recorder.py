"""Writes Kubernetes Events in the background, and may drop some. The log is the real record."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import blake2b

from controller.kube.api import Api, ApiError, Conflict, Json, NotFound, Ref
from controller.kube.resources import CONFIG_MAPS, EVENTS, NODES, PODS
from controller.model.names import FIELD_MANAGER
from controller.model.terminal import inert
from controller.reporting.notices import EventKind, Notice, Target
from controller.state.view import View
from controller.telemetry import catalog
from controller.telemetry.meters import MetricScope

logger = logging.getLogger(__name__)

SOURCE = "cluster-autoscaler"
"""Alerts and event exporters already select by this."""
DECISION_ANNOTATION = "capstan.cluster.x-k8s.io/decision"

MOST_QUEUED = 2000
MOST_REMEMBERED = 4096
MEMORY = timedelta(hours=3)
"""Longer than the hour for which an API server keeps an Event by default."""
ATTEMPTS = 4
RETRY_SECONDS = 5
_LONGEST_MESSAGE = 1000
_LONGEST_NAME_PREFIX = 200


@dataclass(frozen=True, slots=True)
class InvolvedObject:
    ref: Ref
    uid: str = ""


@dataclass(frozen=True, slots=True)
class _EventKey:
    """Notices with the same key become one Event with a count."""

    involved: InvolvedObject
    kind: EventKind
    message: str
    in_management: bool = False


@dataclass(slots=True)
class _Series:
    """One Event object, and how often it has occurred."""

    name: str
    first: datetime
    last: datetime
    decision: int | None
    count: int = 0
    exists: bool = False


class EventRecorder:
    def __init__(
        self,
        workload: Api,
        management: Api,
        view: View,
        *,
        group_ref: Callable[[str], Ref],
        metrics: MetricScope,
        identity: str,
    ) -> None:
        self._workload = workload
        self._management = management
        self._view = view
        self._group_ref = group_ref
        self._metrics = metrics
        self._identity = identity
        self._series: OrderedDict[_EventKey, _Series] = OrderedDict()
        # A flood about pods must not crowd out the few about nodes and groups.
        self._urgent: OrderedDict[_EventKey, _Series] = OrderedDict()
        self._about_pods: OrderedDict[_EventKey, _Series] = OrderedDict()
        self._has_work = asyncio.Event()
        self._is_idle = asyncio.Event()
        self._is_idle.set()
        self._is_failing = False
        for result in ("written", "dropped", "failed"):
            metrics.add(catalog.KUBERNETES_EVENTS, 0, result)

    def record(
        self, notice: Notice, decision: int | None, time: datetime, status: InvolvedObject | None
    ) -> None:
        """Only queues. A group's Events go on the status ConfigMap too, where users look."""
        kind, message = notice.kind, inert(notice.message)[:_LONGEST_MESSAGE]
        if involved := self._involved(notice):
            key = _EventKey(involved, kind, message, in_management=kind.target is Target.GROUP)
            self._queue(key, decision, time)
        if status and kind.target in (Target.GROUP, Target.STATUS):
            named = message if notice.key in message else f"{notice.key}: {message}"
            self._queue(_EventKey(status, kind, named), decision, time)

    async def run(self) -> None:
        while True:
            await self._has_work.wait()
            while queue := self._urgent or self._about_pods:
                written = await self._deliver(*queue.popitem(last=False))
                self._metrics.add(catalog.KUBERNETES_EVENTS, 1, "written" if written else "failed")
            self._has_work.clear()
            self._is_idle.set()

    async def flushed(self) -> None:
        await self._is_idle.wait()

    def _involved(self, notice: Notice) -> InvolvedObject | None:
        """None for an object that is gone."""
        key = notice.key
        namespace, _, name = key.rpartition("/")
        match notice.kind.target:
            case Target.POD if pod := self._view.pods.get(key):
                return InvolvedObject(Ref(PODS, namespace, name), pod.uid)
            case Target.NODE if node := self._view.nodes.get(key):
                return InvolvedObject(Ref(NODES, None, key), node.uid)
            case Target.GROUP if group := self._view.groups.get(key):
                with suppress(ApiError):
                    return InvolvedObject(self._group_ref(key), group.uid)
            case Target.PRIORITIES | Target.PRICES:
                return InvolvedObject(Ref(CONFIG_MAPS, namespace, name))
        return None

    def _queue(self, key: _EventKey, decision: int | None, time: datetime) -> None:
        series = self._series.pop(key, None) or _Series(self._name(key, time), time, time, None)
        series.last, series.decision, series.count = time, decision, series.count + 1
        self._series[key] = series
        while len(self._series) > MOST_REMEMBERED or self._oldest().last < time - MEMORY:
            self._series.popitem(last=False)
        queue = self._about_pods if key.kind.target is Target.POD else self._urgent
        queue[key] = series
        if len(queue) > MOST_QUEUED:
            queue.popitem(last=False)
            self._metrics.add(catalog.KUBERNETES_EVENTS, 1, "dropped")
        self._is_idle.clear()
        self._has_work.set()

    def _oldest(self) -> _Series:
        return next(iter(self._series.values()))

    def _name(self, key: _EventKey, time: datetime) -> str:
        """Fixed before the first attempt, so that a lost reply cannot lead to a second Event."""
        suffix = blake2b(f"{key} {time} {self._identity}".encode(), digest_size=8).hexdigest()
        return f"{key.involved.ref.name[:_LONGEST_NAME_PREFIX].rstrip('.-')}.{suffix}"

    async def _deliver(self, key: _EventKey, series: _Series) -> bool:
        for attempts_left in reversed(range(ATTEMPTS)):
            try:
                await self._write(key, series)
            except ApiError as error:
                if attempts_left and error.is_transient:
                    await asyncio.sleep(RETRY_SECONDS)
                    continue
                if not self._is_failing:
                    logger.warning("Cannot write an Event on %s: %s", key.involved.ref, error)
                break
            self._is_failing = False
            return True
        self._is_failing = True
        return False

    async def _write(self, key: _EventKey, series: _Series) -> None:
        api = self._management if key.in_management else self._workload
        ref = Ref(EVENTS, key.involved.ref.namespace or "default", series.name)
        if series.exists:
            # The API server lets Events expire.
            with suppress(NotFound):
                await api.patch(ref, _changing_part(key, series))
                return
        try:
            await api.create(EVENTS, self._document(ref, key, series))
        except Conflict:
            await api.patch(ref, _changing_part(key, series))
        series.exists = True

    def _document(self, ref: Ref, key: _EventKey, series: _Series) -> Json:
        target, changing = key.involved.ref, _changing_part(key, series)
        return {
            **changing,
            "metadata": {**changing["metadata"], "namespace": ref.namespace, "name": ref.name},
            "involvedObject": {
                "apiVersion": target.resource.api_version,
                "kind": target.resource.kind,
                "namespace": target.namespace or "",
                "name": target.name,
                "uid": key.involved.uid,
            },
            "type": key.kind.type,
            "reason": key.kind.reason,
            "firstTimestamp": _timestamp(series.first),
            "source": {"component": SOURCE},
            "reportingComponent": FIELD_MANAGER,
            "reportingInstance": self._identity,
        }


def _changing_part(key: _EventKey, series: _Series) -> Json:
    decision = series.decision
    return {
        "metadata": {"annotations": {DECISION_ANNOTATION: str(decision)} if decision else {}},
        "message": f"{key.message} (decision #{decision})" if decision else key.message,
        "count": series.count,
        "lastTimestamp": _timestamp(series.last),
    }


def _timestamp(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"
