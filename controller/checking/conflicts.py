"""Others who would scale the same groups: another autoscaler, or a tool that sets replicas."""

import json
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta

from controller.checking.report import Finding, Report
from controller.kube.api import Api, Forbidden, Json, Query
from controller.kube.multi_lease import leases_named, list_objects
from controller.model.names import FIELD_MANAGER
from controller.model.settings import Settings
from controller.observing.discovery import Discovery
from controller.runtime.release import is_capstan

ABANDONED_AFTER = timedelta(minutes=1)
"""Well above a Lease's duration, since its times come from another clock."""

_ARGO_CD = "argocd-controller"
_SYNCING_MANAGERS = (_ARGO_CD, "kustomize-controller", "helm-controller", "helm", "fleetagent")
# The topology controller has a finding of its own.
_HARMLESS_APPLIERS = (FIELD_MANAGER, "capi-topology")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def live_holder(lease: Json, now: datetime) -> str:
    spec = lease.get("spec") or {}
    renewed = spec.get("renewTime")
    is_live = renewed and now - datetime.fromisoformat(renewed) < ABANDONED_AFTER
    return str(spec.get("holderIdentity") or "") if is_live else ""


async def report_leases(report: Report, workload: Api, settings: Settings, now: datetime) -> None:
    leases = []
    # That is found as a missing permission.
    with suppress(Forbidden):
        leases = await list_objects(workload, leases_named(settings.leader_elect_resource_name))
    holders = {lease["metadata"]["namespace"]: live_holder(lease, now) for lease in leases}
    for namespace, holder in holders.items():
        is_honoured = settings.any_namespace or namespace == settings.namespace
        # Our own leader holds the Lease in --namespace too. Any other Capstan is another install.
        is_ours = is_capstan(holder) and holder == holders.get(settings.namespace)
        if not holder or is_ours:
            continue
        subject = f"Lease/{namespace}/{settings.leader_elect_resource_name}"
        if settings.dry_run:
            report.notes.append(f"{holder} holds {subject}. A dry run can work beside it.")
            continue
        waits = settings.leader_elect and is_honoured
        effect = "Capstan would wait for it" if waits else "the two would act at once"
        remedy = "Stop that autoscaler, or run beside it with --dry-run."
        if is_capstan(holder):
            remedy = "Stop that Capstan. Two would release each other's hooks."
        summary = f"{holder} holds it, so {effect}"
        report.findings.append(Finding("RivalLease", subject, summary, remedy))


async def owners_of_replicas(
    management: Api, settings: Settings, groups: Collection[str]
) -> list[Finding]:
    discovery, findings = Discovery(management, settings.capi_group), []
    for kind, namespace in sorted({tuple(key.split("/")[:2]) for key in groups}):
        for group in await list_objects(management, Query(await discovery.locate(kind), namespace)):
            key = f"{kind}/{namespace}/{group['metadata']['name']}"
            if key in groups and (owner := owner_of_replicas(group["metadata"])):
                summary = f"{owner} manages its spec.replicas, and would undo each change of size"
                remedy = "Take spec.replicas out of the manifest that it applies."
                findings.append(Finding("ReplicasOwned", key, summary, remedy))
    return findings


def owner_of_replicas(metadata: Json) -> str:
    for entry in metadata.get("managedFields") or ():
        manager = str(entry.get("manager"))
        applies = entry.get("operation") == "Apply" and manager not in _HARMLESS_APPLIERS
        owns = "f:replicas" in (entry.get("fieldsV1") or {}).get("f:spec", {})
        if owns and (applies or manager in _SYNCING_MANAGERS):
            return manager
        # An autoscaler takes the field over with each change, but this still shows what Git has.
        if manager == _ARGO_CD and _last_applied_replicas(metadata):
            return manager
    return ""


def _last_applied_replicas(metadata: Json) -> bool:
    try:
        return "replicas" in json.loads(metadata["annotations"][_LAST_APPLIED])["spec"]
    except (KeyError, TypeError, ValueError, RecursionError):
        return False
