"""What `capstan check` has to say about flags, before it looks at any cluster."""

from collections.abc import Iterator

from controller.checking.report import Finding
from controller.cli.errors import without_passwords
from controller.cli.flags import ParsedFlags
from controller.model.settings import Settings
from controller.model.settings.section import flag_name

_OWN_DRAIN = (
    "max_graceful_termination_sec drain_priority_config max_pod_eviction_time "
    "daemonset_eviction_for_empty_nodes daemonset_eviction_for_occupied_nodes"
)
_BALANCING = (
    "balancing_label balancing_ignore_label memory_difference_ratio max_free_difference_ratio "
    "max_allocatable_difference_ratio"
)
_FLEET = "fleet_name fleet_lease_namespace"


def flag_findings(parsed: ParsedFlags) -> list[Finding]:
    return [
        *(Finding("BadFlag", "flags", without_passwords(each)) for each in parsed.mistakes),
        *(Finding("FeatureLacking", "flags", warning) for warning in parsed.unsupported),
        *(Finding("FlagWithoutEffect", *each) for each in _without_effect(parsed)),
    ]


def _without_effect(parsed: ParsedFlags) -> Iterator[tuple[str, str, str]]:
    """Only flags that ask for something. It does no harm to ignore `--logtostderr`."""
    settings = parsed.settings
    if settings.drain_by != "autoscaler":
        yield from _unused(settings, _OWN_DRAIN, "Capstan's own drains", "--drain-by=autoscaler")
    if not settings.balance_similar_node_groups:
        yield from _unused(settings, _BALANCING, "balancing", "--balance-similar-node-groups")
    if not settings.fleet:
        yield from _unused(settings, _FLEET, "fleets", "--fleet")
    if "nodes" in parsed.foreign:
        yield "--nodes", "bounds are read only from annotations", "Annotate the groups instead."
    if parsed.foreign.get("cloud-provider", "clusterapi") != "clusterapi":
        yield "--cloud-provider", "Capstan works with Cluster API only", "Remove it."


def _unused(
    settings: Settings, fields: str, feature: str, switch: str
) -> Iterator[tuple[str, str, str]]:
    for field in fields.split():
        if getattr(settings, field) != Settings.model_fields[field].default:
            yield flag_name(field), f"it applies only to {feature}", f"Add {switch}, or remove it."
