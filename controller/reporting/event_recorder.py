"""Writes Kubernetes Events, at its own pace and as far as it can. The log is the real record."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import blake2b
from http import HTTPStatus

from controller.kube.api import Api, ApiError, Conflict, Json, NotFound, Ref, Refused
from controller.kube.resources import CONFIG_MAPS, EVENTS, NODES, PODS
from controller.model.names import FIELD_MANAGER
from controller.model.terminal import inert
from controller.reporting.notices import About, Notice, Topic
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
"""By default, an API server drops an Event after one."""
ATTEMPTS = 4
RETRY_SECONDS = 5
_LONGEST_MESSAGE = 1000
_LONGEST_NAME_PREFIX = 200


@dataclass(frozen=True, slots=True)
class Involved:
    ref: Ref
    uid: str = ""


@dataclass(frozen=True, slots=True)
class Gist:
    """Events with the same gist are one Event with a count."""

    involved: Involved
    topic: Topic
    message: str
    in_management: bool


@dataclass(slots=True)
class _Tally:
    name: str
    first: datetime
    last: datetime
    decision: int | None
    count: int = 0
    exists: bool = False


class Announcer:
    def __init__(
        self, workload: Api, management: Api, view: View, metrics: MetricScope, identity: str
    ) -> None:
        self._workload = workload
        self._management = management
        self._view = view
        self._metrics = metrics
        self._identity = identity
        self._tallies: OrderedDict[Gist, _Tally] = OrderedDict()
        # A flood about pods must not crowd out the few about nodes and groups.
        self._urgent: OrderedDict[Gist, _Tally] = OrderedDict()
        self._about_pods: OrderedDict[Gist, _Tally] = OrderedDict()
        self._has_work = asyncio.Event()
        self._is_idle = asyncio.Event()
        self._is_idle.set()
        self._is_failing = False
        for result in ("written", "dropped", "failed"):
            metrics.add(catalog.KUBERNETES_EVENTS, 0, result)

    def announce(
        self,
        notice: Notice,
        decision: int | None,
        time: datetime,
        *,
        group_ref: Callable[[str], Ref],
        status: Involved | None,
    ) -> None:
        """Only queues. A group's Events go on the status ConfigMap too, where users look."""
        topic, message = notice.topic, inert(notice.message)[:_LONGEST_MESSAGE]
        if involved := self._involved(notice, group_ref):
            self._queue(Gist(involved, topic, message, topic.about is About.GROUP), decision, time)
        if status and topic.about in (About.GROUP, About.STATUS):
            named = message if notice.key in message else f"{notice.key}: {message}"
            self._queue(Gist(status, topic, named, in_management=False), decision, time)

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

    def _involved(self, notice: Notice, group_ref: Callable[[str], Ref]) -> Involved | None:
        """None for an object that is gone."""
        key = notice.key
        namespace, _, name = key.rpartition("/")
        match notice.topic.about:
            case About.POD if pod := self._view.pods.get(key):
                return Involved(Ref(PODS, namespace, name), pod.uid)
            case About.NODE if node := self._view.nodes.get(key):
                return Involved(Ref(NODES, None, key), node.uid)
            case About.GROUP if group := self._view.groups.get(key):
                with suppress(ApiError):
                    return Involved(group_ref(key), group.uid)
            case About.PRIORITIES:
                return Involved(Ref(CONFIG_MAPS, namespace, name))
        return None

    def _queue(self, gist: Gist, decision: int | None, time: datetime) -> None:
        tally = self._tallies.pop(gist, None) or _Tally(self._name(gist, time), time, time, None)
        tally.last, tally.decision, tally.count = time, decision, tally.count + 1
        self._tallies[gist] = tally
        while len(self._tallies) > MOST_REMEMBERED or self._oldest().last < time - MEMORY:
            self._tallies.popitem(last=False)
        queue = self._about_pods if gist.topic.about is About.POD else self._urgent
        queue[gist] = tally
        if len(queue) > MOST_QUEUED:
            queue.popitem(last=False)
            self._metrics.add(catalog.KUBERNETES_EVENTS, 1, "dropped")
        self._is_idle.clear()
        self._has_work.set()

    def _oldest(self) -> _Tally:
        return next(iter(self._tallies.values()))

    def _name(self, gist: Gist, time: datetime) -> str:
        """Fixed before the first attempt, so that a lost reply cannot lead to a second Event."""
        suffix = blake2b(f"{gist} {time} {self._identity}".encode(), digest_size=8).hexdigest()
        return f"{gist.involved.ref.name[:_LONGEST_NAME_PREFIX].rstrip('.-')}.{suffix}"

    async def _deliver(self, gist: Gist, tally: _Tally) -> bool:
        for attempts_left in reversed(range(ATTEMPTS)):
            try:
                await self._write(gist, tally)
            except ApiError as error:
                if attempts_left and _may_pass(error):
                    await asyncio.sleep(RETRY_SECONDS)
                    continue
                if not self._is_failing:
                    logger.warning("Cannot write an Event on %s: %s", gist.involved.ref, error)
                break
            self._is_failing = False
            return True
        self._is_failing = True
        return False

    async def _write(self, gist: Gist, tally: _Tally) -> None:
        api = self._management if gist.in_management else self._workload
        ref = Ref(EVENTS, gist.involved.ref.namespace or "default", tally.name)
        if tally.exists:
            # The API server lets Events expire.
            with suppress(NotFound):
                await api.patch(ref, _changing_part(gist, tally))
                return
        try:
            await api.create(EVENTS, self._document(ref, gist, tally))
        except Conflict:
            await api.patch(ref, _changing_part(gist, tally))
        tally.exists = True

    def _document(self, ref: Ref, gist: Gist, tally: _Tally) -> Json:
        target, changing = gist.involved.ref, _changing_part(gist, tally)
        return {
            **changing,
            "metadata": {**changing["metadata"], "namespace": ref.namespace, "name": ref.name},
            "involvedObject": {
                "apiVersion": target.resource.api_version,
                "kind": target.resource.kind,
                "namespace": target.namespace or "",
                "name": target.name,
                "uid": gist.involved.uid,
            },
            "type": gist.topic.type,
            "reason": gist.topic.reason,
            "firstTimestamp": _timestamp(tally.first),
            "source": {"component": SOURCE},
            "reportingComponent": FIELD_MANAGER,
            "reportingInstance": self._identity,
        }


def _changing_part(gist: Gist, tally: _Tally) -> Json:
    decision = tally.decision
    return {
        "metadata": {"annotations": {DECISION_ANNOTATION: str(decision)} if decision else {}},
        "message": f"{gist.message} (decision #{decision})" if decision else gist.message,
        "count": tally.count,
        "lastTimestamp": _timestamp(tally.last),
    }


def _timestamp(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


def _may_pass(error: ApiError) -> bool:
    if not isinstance(error, Refused):
        return True
    passing = (HTTPStatus.UNAUTHORIZED, HTTPStatus.TOO_MANY_REQUESTS)
    return error.status in passing or error.status >= HTTPStatus.INTERNAL_SERVER_ERROR
