"""The status ConfigMap, in Cluster Autoscaler's shape."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

import yaml

from controller.kube.api import Api, ApiError, Json, NotFound, Ref
from controller.kube.resources import CONFIG_MAPS
from controller.model.settings import Settings
from controller.reporting.event_recorder import InvolvedObject
from controller.status.cluster import ClusterStatus
from controller.status.current import CurrentStatus
from controller.status.groups import GroupStatus
from controller.status.nodes import Condition, NodeCounts
from controller.status.problems import Problem
from controller.status.reason_codes import failure_code

logger = logging.getLogger(__name__)

UPDATED_ANNOTATION = "cluster-autoscaler.kubernetes.io/last-updated"
INTERVAL_SECONDS = 10
MOST_PROBLEMS = 100
_LONGEST_MESSAGE = 1000

_CONDITIONS = ("health", "scaleUp", "scaleDown")
_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


def status_ref(settings: Settings) -> Ref:
    return Ref(CONFIG_MAPS, settings.namespace, settings.status_config_map_name)


class StatusConfigMap:
    """Written once an interval, since monitors take its times for a heartbeat."""

    def __init__(
        self, api: Api, settings: Settings, current: CurrentStatus, now: Callable[[], datetime]
    ) -> None:
        self._api = api
        self._ref = status_ref(settings)
        self._current = current
        self._now = now
        self.involved = InvolvedObject(self._ref)
        """It has a UID once it has been written."""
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
            except Exception:
                # A fault in a report must not end the controller.
                logger.exception("The status was not written")
            await asyncio.sleep(INTERVAL_SECONDS)

    async def remove(self) -> None:
        """A status that nobody keeps up would mislead."""
        if self.involved.uid:
            with suppress(ApiError):
                await self._api.delete(self._ref, uid=self.involved.uid)

    async def _update(self) -> None:
        now = self._now()
        stale_since = self._current.stale_since
        status = _status(self._current.cluster(now), self._current.problems(now), bool(stale_since))
        await self._write(self._with_times(status, stale_since or now), now)

    def _with_times(self, status: Json, probed: datetime) -> Json:
        time, transitions = f"{probed:%Y-%m-%dT%H:%M:%SZ}", {}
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
        self.involved = InvolvedObject(self._ref, written["metadata"]["uid"])


def _status(cluster: ClusterStatus | None, problems: list[Problem], is_stale: bool) -> Json:
    if cluster is None:
        return {"autoscalerStatus": "Initializing"}
    is_growing = any(group.promised for group in cluster.groups)
    stale = {"message": "The view of the cluster is stale, so nothing is scaled."}
    return {
        "autoscalerStatus": "Running",
        **(stale if is_stale else {}),
        "clusterWide": {
            "health": _health(cluster.healthy, cluster.nodes),
            "scaleUp": {"status": "InProgress" if is_growing else "NoActivity"},
            "scaleDown": _scale_down(cluster.unneeded),
        },
        "nodeGroups": [_group(group) for group in cluster.groups],
        **({"problems": [*map(_problem, problems[:MOST_PROBLEMS])]} if problems else {}),
    }


def _problem(problem: Problem) -> Json:
    message = problem.describe()[:_LONGEST_MESSAGE]
    return {"effect": problem.effect.value, "reason": problem.reason.code, "message": message}


def _group(group: GroupStatus) -> Json:
    sizes = {
        "cloudProviderTarget": group.replicas,
        "minSize": group.group.minimum,
        "maxSize": group.group.maximum,
    }
    return {
        "name": group.key,
        "health": _health(group.healthy, group.nodes) | sizes,
        "scaleUp": _scale_up(group),
        "scaleDown": _scale_down(group.unneeded),
    }


def _health(healthy: bool, nodes: NodeCounts) -> Json:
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


def _scale_up(group: GroupStatus) -> Json:
    if not group.healthy:
        return {"status": "Unhealthy"}
    if group.promised:
        return {"status": "InProgress"}
    if group.backoff:
        cause = group.backoff.cause
        info = {"errorCode": failure_code(cause), "errorMessage": cause.explain()}
        return {"status": "Backoff", "backoffInfo": info}
    return {"status": "NoActivity"}


def _scale_down(candidates: int) -> Json:
    if candidates:
        return {"status": "CandidatesPresent", "candidates": candidates}
    return {"status": "NoCandidates"}
