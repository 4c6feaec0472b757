"""A CSI provisioner, which makes a claim's volume once the scheduler has selected a node."""

from contextlib import suppress

from controller.kube.api import Api, Conflict, Query
from controller.kube.resources import CLAIMS, STORAGE_CLASSES, VOLUMES
from controller.simulation.documents import Key, dig
from controller.simulation.reconciling import Model, Stopwatches
from controller.simulation.scenario import Scenario

DRIVER = "slow.csi.example"
"""Its storage class has the same name."""
SELECTED_NODE = "volume.kubernetes.io/selected-node"
PROVISION_SECONDS = "simulation.capstan/provision-seconds"


async def add_slow_claim(scenario: Scenario, name: str, seconds: float) -> None:
    """Its pod stays unbound for this long, while the scheduler holds its room."""
    with suppress(Conflict):
        mode = {"provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer"}
        await scenario.create(STORAGE_CLASSES, DRIVER, **mode)
    size = {"requests": {"storage": "1Gi"}}
    spec = {"storageClassName": DRIVER, "accessModes": ["ReadWriteOnce"], "resources": size}
    notes = {"annotations": {PROVISION_SECONDS: str(seconds)}}
    await scenario.create(CLAIMS, name, metadata=notes, spec=spec)


class Provisioner:
    """It also binds the claim, which in a cluster is left to kube-controller-manager."""

    def __init__(self, model: Model, workload: Api) -> None:
        self._api = workload
        self._claims = model.cache(workload, Query(CLAIMS))
        self._stopwatches = Stopwatches()
        model.queue(self._provision).follow(self._claims)

    async def _provision(self, key: Key) -> float | None:
        claim = self._claims.get(key)
        if claim is None or dig(claim, "spec.storageClassName") != DRIVER:
            return None
        spec, uid = claim["spec"], claim["metadata"]["uid"]
        notes = dig(claim, "metadata.annotations", {})
        if spec.get("volumeName") or SELECTED_NODE not in notes:
            return None
        if left := self._stopwatches.remaining(claim, "", float(notes.get(PROVISION_SECONDS, 0))):
            return left
        name = f"pvc-{uid}"
        volume = {
            "storageClassName": DRIVER,
            "accessModes": spec["accessModes"],
            "capacity": spec["resources"]["requests"],
            "csi": {"driver": DRIVER, "volumeHandle": name},
            "claimRef": {"namespace": key[0], "name": key[1], "uid": uid},
        }
        with suppress(Conflict):
            kind = {"apiVersion": "v1", "kind": VOLUMES.kind}
            await self._api.create(VOLUMES, {**kind, "metadata": {"name": name}, "spec": volume})
        bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        await self._claims.patch(claim, {"metadata": bound, "spec": {"volumeName": name}})
        return None
