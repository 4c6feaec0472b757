"""The MachineDeployment controller: it creates sets and sizes them, and never touches a Machine."""

import zlib

from msgspec.json import encode

from controller.kube.api import Json
from controller.simulation import names
from controller.simulation.cluster_api.context import (
    ControllerContext,
    fits_template,
    flag,
    revision_of,
    scaling_conditions,
)
from controller.simulation.cluster_api.rollout import RolloutPlan, SetSize
from controller.simulation.documents import (
    Key,
    annotations_of,
    by_age,
    count_or_percent,
    dig,
    is_deleting,
    is_false,
    key_of,
    labels_of,
    merge,
    name_of,
    owned_by,
    owner_keys,
    random_suffix,
    seconds_since,
    timestamp,
)
from controller.simulation.kinds import MACHINE_DEPLOYMENTS

_FINALIZER = "cluster.x-k8s.io/machinedeployment"


class MachineDeploymentController:
    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        queue = context.controller(context.deployments, self._reconcile)
        queue.follow(context.sets, lambda found: owner_keys(found, "MachineDeployment"))

    async def _reconcile(self, key: Key) -> float | None:
        context = self._context
        deployment, sets = context.deployments.objects[key], context.sets_of(key)
        if is_deleting(deployment):
            for machine_set in sets:
                await context.sets.delete(machine_set)
            await context.deployments.set_finalizer(deployment, _FINALIZER, present=bool(sets))
            return None
        if not deployment["metadata"].get("finalizers"):
            await context.deployments.set_finalizer(deployment, _FINALIZER, present=True)
            return None
        await self._scale_sets(deployment, sorted(sets, key=by_age))
        await self._report(deployment)
        forced_at = dig(deployment, "spec.rollout.after")
        wait_seconds = -seconds_since(forced_at, context.clock.now()) if forced_at else 0
        return wait_seconds if wait_seconds > 0 else None

    async def _scale_sets(self, deployment: Json, sets: list[Json]) -> None:
        now = timestamp(self._context.clock.now())
        fitting = [found for found in sets if fits_template(deployment, found, now)]
        if dig(deployment, "spec.paused") and not fitting:
            # It makes no set, and in release 1.13 it does not get as far as scaling the old ones.
            return
        new = fitting[-1] if fitting else None
        old = [found for found in sets if found is not new]
        rollout = _rollout(deployment, new, old)
        self._plan(deployment, rollout, new, old)

        revision = max(revision_of(new) if new else 0, max(map(revision_of, old), default=0) + 1)
        notes = {
            names.DESIRED_REPLICAS: str(rollout.replicas),
            names.MAX_REPLICAS: str(rollout.replicas + rollout.surge),
            names.REVISION: str(revision),
            names.DISABLE_CREATE: "false",
        }
        await self._write_new(deployment, new, rollout.new.planned, notes)
        for machine_set, size in zip(old, rollout.old, strict=True):
            notes = {
                names.REVISION: str(revision_of(machine_set)),
                names.DISABLE_CREATE: "false" if is_rolling(deployment) else "true",
            }
            await self._write_set(deployment, machine_set, size.planned, notes)
        note = {"metadata": {"annotations": {names.REVISION: str(revision)}}}
        await self._context.deployments.patch(deployment, note)
        is_done = all(size.is_settled and not size.machines for size in rollout.old)
        if is_done and rollout.new.available == rollout.new.machines == rollout.replicas:
            for machine_set in old:
                await self._context.sets.delete(machine_set)

    def _plan(
        self, deployment: Json, rollout: RolloutPlan, new: Json | None, old: list[Json]
    ) -> None:
        if dig(deployment, "spec.paused"):
            rollout.scale_only(rolling=is_rolling(deployment))
        elif is_rolling(deployment):
            rollout.roll()
        else:
            rollout.replace_on_delete()

    async def _write_new(
        self, deployment: Json, machine_set: Json | None, replicas: int, notes: Json
    ) -> Json:
        if machine_set:
            return await self._write_set(deployment, machine_set, replicas, notes)
        body = _new_set(deployment, random_suffix(self._context.random))
        metadata = {"annotations": annotations_of(deployment) | notes}
        own = {"metadata": metadata, "spec": {"replicas": replicas}}
        return await self._context.sets.create(merge(body, own))

    async def _write_set(
        self, deployment: Json, machine_set: Json, replicas: int, notes: Json
    ) -> Json:
        """Also passes on all that reaches a set without a rollout."""
        wanted, present = (dig(d, "spec.template") for d in (deployment, machine_set))
        metadata = {
            field: dict.fromkeys(dig(present, f"metadata.{field}", {}))
            | dig(wanted, f"metadata.{field}", {})
            for field in ("labels", "annotations")
        }
        metadata["labels"].pop(names.TEMPLATE_HASH, None)
        machine = {field: wanted["spec"].get(field) for field in ("deletion", "taints")}
        annotations = annotations_of(deployment) | notes
        patch = {
            "metadata": {
                "annotations": self._context.propagate(machine_set, "annotations", annotations)
            },
            "spec": {
                "deletion": dig(deployment, "spec.deletion"),
                "template": {"metadata": metadata, "spec": machine},
                "replicas": replicas,
            },
        }
        return await self._context.sets.patch(machine_set, patch)

    async def _report(self, deployment: Json) -> None:
        machines = self._context.machines_of_deployment(key_of(deployment))
        status, replicas = self._context.counters(machines), deployment["spec"]["replicas"]
        outdated = sum(is_false(machine, "UpToDate") for machine in machines)
        legacy = status["deprecated"]["v1beta1"]
        legacy["updatedReplicas"] = len(machines) - outdated
        legacy["unavailableReplicas"] = max(replicas - legacy["availableReplicas"], 0)
        scaling = scaling_conditions(len(machines), replicas)
        status["phase"] = next((c["type"] for c in scaling if c["status"] == "True"), "Running")
        await self._context.report(
            self._context.deployments,
            deployment,
            status,
            *scaling,
            flag("RollingOut", outdated > 0, f"Rolling out {outdated} not up-to-date replicas"),
            flag("Remediating", any(is_false(machine, "OwnerRemediated") for machine in machines)),
            flag("Deleting", False),
        )


def is_rolling(deployment: Json) -> bool:
    return bool(dig(deployment, "spec.rollout.strategy.type") != "OnDelete")


def _size_of(machine_set: Json | None) -> SetSize:
    paths = ("spec.replicas", "status.replicas", "status.availableReplicas")
    return SetSize(*(dig(machine_set, path, 0) for path in paths))


def _rollout(deployment: Json, new: Json | None, old: list[Json]) -> RolloutPlan:
    replicas = deployment["spec"]["replicas"]
    surge = unavailable = 0
    if is_rolling(deployment):
        limits = dig(deployment, "spec.rollout.strategy.rollingUpdate", {})
        surge = count_or_percent(limits.get("maxSurge", 1), replicas, round_up=True)
        unavailable = count_or_percent(limits.get("maxUnavailable", 0), replicas, round_up=False)
        unavailable = unavailable or int(not surge)
    return RolloutPlan(replicas, surge, unavailable, _size_of(new), [*map(_size_of, old)])


def _new_set(deployment: Json, suffix: str) -> Json:
    spec, name = deployment["spec"], name_of(deployment)
    unique = {names.TEMPLATE_HASH: f"{zlib.crc32(encode(spec['template']))}-{suffix}"}
    labels = {names.CLUSTER_NAME: spec["clusterName"], names.DEPLOYMENT_NAME: name, **unique}
    return {
        "metadata": {
            "name": f"{name}-{suffix}",
            "namespace": key_of(deployment)[0],
            "labels": labels_of(spec["template"]) | labels,
            "ownerReferences": owned_by(MACHINE_DEPLOYMENTS, deployment),
        },
        "spec": {
            "clusterName": spec["clusterName"],
            "deletion": spec.get("deletion"),
            "selector": merge(spec["selector"], {"matchLabels": unique}),
            "template": merge(spec["template"], {"metadata": {"labels": unique}}),
        },
    }
