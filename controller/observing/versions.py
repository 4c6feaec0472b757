"""The releases of Kubernetes and Cluster API that are supported, and which ones we face."""

import re

from controller.kube.api import Api, Forbidden, NotFound

OLDEST_KUBERNETES, NEWEST_KUBERNETES = (1, 31), (1, 36)
"""The first that answers a live list from its cache, and the last whose scheduler we follow."""


async def version_warnings(workload: Api, management: Api, capi_group: str) -> list[str]:
    """What is not supported, and what follows from that. It is no reason to stop scaling."""
    found = [await _of_kubernetes(workload), await _of_cluster_api(management, capi_group)]
    return [warning for warning in found if warning]


async def _of_kubernetes(workload: Api) -> str:
    try:
        text = await workload.version()
    except (Forbidden, NotFound):
        text = ""
    oldest, newest = (f"{major}.{minor}" for major, minor in (OLDEST_KUBERNETES, NEWEST_KUBERNETES))
    supported = f"Capstan supports {oldest} to {newest}"
    if not (match := re.match(r"v?([0-9]{1,4})\.([0-9]{1,4})", text)):
        return f"The workload cluster does not tell its version of Kubernetes. {supported}."
    version = int(match[1]), int(match[2])
    runs = f"The workload cluster runs Kubernetes {match[1]}.{match[2]}, and {supported}."
    if version < OLDEST_KUBERNETES:
        return f"{runs} Each look at a node's pods reads all pods from etcd. Upgrade the cluster."
    if version > NEWEST_KUBERNETES:
        return f"{runs} It does not know any newer rule of the scheduler. Upgrade Capstan."
    return ""


async def _of_cluster_api(management: Api, group: str) -> str:
    """Cluster API does not publish its version, but 1.9 was the first with MachineDrainRules."""
    kinds = {resource.kind for resource in await management.discover(group)}
    if "Machine" not in kinds or "MachineDrainRule" in kinds:
        return ""
    return (
        "The management cluster serves no MachineDrainRules, so its Cluster API is older than 1.9, "
        "the oldest that Capstan supports in full. Groups grow, but one whose removals might take "
        "another Machine does not shrink, and says so. Upgrade Cluster API."
    )
