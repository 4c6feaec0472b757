"""Features of Cluster Autoscaler that the cluster uses, and Capstan lacks."""

from contextlib import suppress

import msgspec

from controller.checking.report import Finding
from controller.kube.api import Api, Forbidden, NotFound, Query, Resource
from controller.state.view import View

_GROUP = "autoscaling.x-k8s.io"
_UNREAD_KINDS = ("ProvisioningRequest", "CapacityBuffer", "CapacityQuota")
_REMEDY = "Stay with Cluster Autoscaler if you depend on this."


async def lacking_features(workload: Api, view: View, notes: list[str]) -> list[Finding]:
    claimants = {
        shape.workload or f"pod/{min(pods)}"
        for shape in view.shapes.values()
        if shape.uses_dra and (pods := view.pods_by_shape[shape.key])
    }
    summary = "it has resource claims (DRA), so no node is added for it and it is never moved"
    found = [Finding("FeatureLacking", each, summary, _REMEDY) for each in sorted(claimants)]
    for kind, resource in (await _served(workload)).items():
        try:
            if msgspec.json.decode(await workload.list(Query(resource), limit=1))["items"]:
                summary = f"it has a {kind}, which Capstan does not read"
                found.append(Finding("FeatureLacking", "workload cluster", summary, _REMEDY))
        except Forbidden:
            notes.append(f"Capstan reads no {kind}, and may not look whether there are any.")
    return found


async def _served(workload: Api) -> dict[str, Resource]:
    served: dict[str, Resource] = {}
    with suppress(NotFound):
        for resource in await workload.discover(_GROUP):
            if resource.kind in _UNREAD_KINDS:
                served.setdefault(resource.kind, resource)
    return served
