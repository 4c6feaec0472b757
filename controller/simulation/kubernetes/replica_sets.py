"""The Deployment and ReplicaSet controllers. A changed template replaces all pods at once."""

import asyncio
import zlib

from msgspec.json import encode

from controller.kube.api import Json
from controller.kube.resources import DEPLOYMENTS, REPLICA_SETS
from controller.simulation.documents import (
    Key,
    by_age,
    controller_of,
    dig,
    is_deleting,
    is_finished,
    is_true,
    key_of,
    labels_of,
    merge,
    name_of,
    owned_by,
    owner_keys,
)
from controller.simulation.reconciling import Cache, Model
from controller.simulation.selectors import selects


class ReplicaSetController:
    def __init__(self, model: Model, deployments: Cache, sets: Cache, pods: Cache) -> None:
        self._deployments = deployments
        self._sets = sets
        self._pods = pods
        self._sets_of = sets.index(lambda found: owner_keys(found, "Deployment"))
        self._pods_of = pods.index(lambda pod: owner_keys(pod, "ReplicaSet"))
        self._orphans_in = pods.index(lambda pod: [] if controller_of(pod) else [key_of(pod)[0]])
        model.queue(self._reconcile_deployment).follow(deployments)
        queue = model.queue(self._reconcile_set)
        queue.follow(sets, part=lambda found: found["spec"])
        queue.follow(pods, lambda pod: owner_keys(pod, "ReplicaSet"), part=_is_active)

    async def _reconcile_deployment(self, key: Key) -> None:
        deployment = self._deployments.get(key)
        if deployment is None:
            return
        spec = deployment["spec"]
        digest = f"{zlib.crc32(encode(spec['template'])):08x}"
        name, unique = f"{key[1]}-{digest}", {"pod-template-hash": digest}
        for found in self._sets_of(key):
            replicas = spec.get("replicas", 1) if name_of(found) == name else 0
            await self._sets.patch(found, {"spec": {"replicas": replicas}})
        if self._sets.get((key[0], name)) is None:
            owners = owned_by(DEPLOYMENTS, deployment)
            metadata = {"name": name, "namespace": key[0], "ownerReferences": owners}
            own = {
                "replicas": spec.get("replicas", 1),
                "selector": merge(spec["selector"], {"matchLabels": unique}),
                "template": merge(spec["template"], {"metadata": {"labels": unique}}),
            }
            await self._sets.create({"metadata": metadata, "spec": own})

    async def _reconcile_set(self, key: Key) -> None:
        replica_set = self._sets.get(key)
        if replica_set is None:
            return
        spec, owned = replica_set["spec"], {"ownerReferences": owned_by(REPLICA_SETS, replica_set)}
        for orphan in self._orphans_in(key[0]):
            if selects(spec["selector"], labels_of(orphan)):
                await self._pods.patch(orphan, {"metadata": owned})
        active = [pod for pod in self._pods_of(key) if _is_active(pod)]
        replicas = spec.get("replicas", 1)
        if len(active) > replicas:
            active.sort(
                key=lambda p: (not dig(p, "spec.nodeName"), not is_true(p, "Ready"), by_age(p))
            )
            await asyncio.gather(*map(self._pods.delete, active[replicas:]))
        metadata = {"generateName": f"{key[1]}-", "namespace": key[0], **owned}
        pod = merge(spec["template"], {"metadata": metadata})
        await asyncio.gather(*(self._pods.create(pod) for _ in range(len(active), replicas)))
        await self._sets.patch(replica_set, {"status": {"replicas": replicas}})


def _is_active(pod: Json) -> bool:
    return not is_deleting(pod) and not is_finished(pod)
