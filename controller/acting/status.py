"""The status ConfigMap, in Cluster Autoscaler's shape."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

import yaml

from controller.acting.announcer import Involved
from controller.kube.api import Api, ApiError, Json, NotFound, Ref
from controller.kube.resources import CONFIG_MAPS
from controller.model.settings import Settings
from controller.telemetry.failures import failure_code
from controller.telemetry.overview import Condition, GroupOverview, Headcount, Overview, Survey

logger = logging.getLogger(__name__)

UPDATED_ANNOTATION = "cluster-autoscaler.kubernetes.io/last-updated"
INTERVAL_SECONDS = 10

_CONDITIONS = ("health", "scaleUp", "scaleDown")
_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


class StatusMap:
    """Written when what it says has changed, and at most once an interval."""

    def __init__(
        self, api: Api, settings: Settings, survey: Survey, now: Callable[[], datetime]
    ) -> None:
        self.involved: Involved | None = None
        """Known once it has been written."""
        self._api = api
        self._ref = Ref(CONFIG_MAPS, settings.namespace, settings.status_config_map_name)
        self._survey = survey
        self._now = now
        self._considered: Overview | None = None
        self._written: Json = {}
        self._transitions: dict[tuple[str, str], tuple[str, str]] = {}

    async def run(self) -> None:
        is_failing = False
        while True:
            try:
                await self._update()
                is_failing = False
            except ApiError as error:
                if not is_failing:
                    logger.warning("Cannot write %s: %s", self._ref, error)
                is_failing = True
            await asyncio.sleep(INTERVAL_SECONDS)

    async def remove(self) -> None:
        """A status that nobody keeps up would mislead."""
        if self.involved:
            with suppress(ApiError):
                await self._api.delete(self._ref, uid=self.involved.uid)

    async def _update(self) -> None:
        now = self._now()
        overview = self._survey.overview(now)
        if self._written and overview is self._considered:
            return
        is_stale = self._survey.stale_since is not None
        status = _status(overview, is_stale)
        if status != self._written:
            self._written = {}
            await self._write(self._dated(_status(overview, is_stale), now), now)
        self._considered, self._written = overview, status

    def _dated(self, status: Json, now: datetime) -> Json:
        time, transitions = f"{now:%Y-%m-%dT%H:%M:%SZ}", {}
        for part in filter(None, [status.get("clusterWide"), *status.get("nodeGroups", ())]):
            for name in _CONDITIONS:
                key, condition = (part.get("name", ""), name), part[name]
                earlier, since = self._transitions.get(key, ("", time))
                since = since if earlier == condition["status"] else time
                transitions[key] = condition["status"], since
                condition.update(lastProbeTime=time, lastTransitionTime=since)
        self._transitions = transitions
        return status

    async def _write(self, status: Json, now: datetime) -> None:
        time = f"{now:%Y-%m-%d %H:%M:%S.%f}".rstrip("0").rstrip(".") + " +0000 UTC"
        metadata: Json = {"annotations": {UPDATED_ANNOTATION: time}}
        data = {"status": yaml.dump({"time": time, **status}, Dumper=_Dumper, sort_keys=False)}
        try:
            written = await self._api.patch(self._ref, {"metadata": metadata, "data": data})
        except NotFound:
            metadata |= {"namespace": self._ref.namespace, "name": self._ref.name}
            written = await self._api.create(CONFIG_MAPS, {"metadata": metadata, "data": data})
        self.involved = Involved(self._ref, written["metadata"]["uid"])


def _status(overview: Overview | None, is_stale: bool) -> Json:
    if overview is None:
        return {"autoscalerStatus": "Initializing"}
    is_growing = any(group.promised for group in overview.groups)
    stale = {"message": "The view of the cluster is stale, so nothing is scaled."}
    return {
        "autoscalerStatus": "Running",
        **(stale if is_stale else {}),
        "clusterWide": {
            "health": _health(overview.healthy, overview.nodes),
            "scaleUp": {"status": "InProgress" if is_growing else "NoActivity"},
            "scaleDown": _scale_down(overview.unneeded),
        },
        "nodeGroups": [_group(group) for group in overview.groups],
    }


def _group(group: GroupOverview) -> Json:
    sizes = {
        "cloudProviderTarget": group.replicas,
        "minSize": group.minimum,
        "maxSize": group.maximum,
    }
    return {
        "name": group.key,
        "health": _health(group.healthy, group.nodes) | sizes,
        "scaleUp": _scale_up(group),
        "scaleDown": _scale_down(group.unneeded),
    }


def _health(healthy: bool, nodes: Headcount) -> Json:
    deleted = nodes[Condition.BEING_DELETED]
    registered = {
        "total": nodes.registered,
        "ready": nodes[Condition.READY],
        "notStarted": nodes[Condition.NOT_STARTED],
        "suspended": 0,
        **({"beingDeleted": deleted} if deleted else {}),
        "unready": {"total": nodes.unready, "resourceUnready": nodes[Condition.RESOURCE_UNREADY]},
    }
    return {
        "status": "Healthy" if healthy else "Unhealthy",
        "nodeCounts": {
            "registered": registered,
            "longUnregistered": nodes[Condition.LONG_UNREGISTERED],
            "unregistered": nodes[Condition.UNREGISTERED],
        },
    }


def _scale_up(group: GroupOverview) -> Json:
    if group.promised:
        return {"status": "InProgress"}
    if not group.healthy:
        return {"status": "Unhealthy"}
    if group.backoff:
        cause = group.backoff.cause
        info = {"errorCode": failure_code(cause), "errorMessage": cause.explain()}
        return {"status": "Backoff", "backoffInfo": info}
    return {"status": "NoActivity"}


def _scale_down(candidates: int) -> Json:
    if candidates:
        return {"status": "CandidatesPresent", "candidates": candidates}
    return {"status": "NoCandidates"}
