"""MachineSets to facts."""

import hashlib
import json

from controller.model.facts.machines import MachineSet
from controller.observing.annotations import values
from controller.observing.annotations.parsing import AnnotationKeys
from controller.observing.management.objects import Scalable
from controller.observing.messages import stable_message
from controller.observing.wire import RawJson, read

MOVES_MACHINES = "in-place-updates.internal.cluster.x-k8s.io/move-machines-to-machineset"
_ORDINAL = "machinedeployment.clusters.x-k8s.io/revision"
_BY_AGE = ("Oldest", "Newest")
_BLOCKED = " is blocked because"
_PREFLIGHT = "preflight check"
_SKEW = "VersionSkew"


def revision(source: Scalable) -> str:
    """A digest of the fields that Cluster API compares to decide on a rollout.

    A reference's version and namespace are left out: v1beta2 has neither, and Cluster API
    rewrites the version when a provider is upgraded.
    """
    spec = source.spec.template.spec
    config, infrastructure = spec.bootstrap.config_ref, spec.infrastructure_ref
    # In a pool with a bootstrap config, the controller fills in the Secret's name.
    generated = source.kind == "MachinePool" and config.name
    fields = (
        spec.version,
        spec.failure_domain,
        "" if generated else spec.bootstrap.data_secret_name,
        [(each.group, each.kind, each.name) for each in (config, infrastructure)],
    )
    return hashlib.sha256(json.dumps(fields).encode()).hexdigest()[:16]


def decode_machine_set(raw: RawJson, names: AnnotationKeys) -> MachineSet:
    source = read(raw, Scalable)
    metadata = source.metadata
    deployment = metadata.owner("MachineDeployment")
    receipt = metadata.annotations.get(names.set_receipt if deployment else names.group_receipt, "")
    replicas = source.status.replicas if source.spec.replicas is None else source.spec.replicas
    ordinal = metadata.annotations.get(_ORDINAL, "")
    preflight_hold, creation_error = _creation_blockers(source, replicas)
    return MachineSet(
        key=source.key,
        uid=metadata.uid,
        group=deployment or source.key,
        replicas=replicas,
        revision=revision(source),
        ordinal=int(ordinal) if ordinal.isdecimal() and len(ordinal) < 19 else 0,
        created=metadata.creation_timestamp,
        paused=names.pause(metadata.annotations) is not None,
        moves_machines=bool(metadata.annotations.get(MOVES_MACHINES)),
        # In Cluster API up to 1.5.7, and 1.6.0 to 1.6.3, a deleting Machine can tie with a marked
        # or unhealthy one in these orders. No object tells those releases from others before 1.9.
        ranks_loosely=source.spec.delete_policy in _BY_AGE and not source.reports_conditions,
        preflight_hold=stable_message(preflight_hold),
        creation_error=stable_message(creation_error),
        receipt=values.items(receipt),
    )


def _creation_blockers(source: Scalable, replicas: int) -> tuple[str, str]:
    """What keeps the set from creating Machines: preflight checks, and errors.

    A skew of versions counts as an error: it concerns this set alone, and waiting may not end it.
    """
    scaling, created = source.conditions["ScalingUp"], source.legacy_conditions["MachinesCreated"]
    # The legacy condition stays False after its cause has gone, until the set is at its size.
    failing = created.status == "False" and source.status.replicas < replicas
    in_preflight = created.reason == "PreflightCheckFailed" and any(
        _SKEW not in cause for cause in created.message.split("; ")
    )
    error = (created.message or created.reason) if failing and not in_preflight else ""
    if not scaling.status:
        return created.message if failing and in_preflight else "", error
    blockers = scaling.message.partition(_BLOCKED)[2] if scaling.status == "True" else ""
    causes = [line.strip(":* ") for line in blockers.splitlines() if line.strip(":* ")]
    preflight = [cause for cause in causes if _PREFLIGHT in cause and _SKEW not in cause]
    others = [cause for cause in causes if cause not in preflight]
    return "; ".join(preflight), "; ".join(others) or error
