"""Every metric, under the exact name that a scrape shows. Names and labels are a public format."""

from dataclasses import dataclass
from enum import Enum, auto


class Kind(Enum):
    GAUGE = auto()
    COUNTER = auto()
    BARE_COUNTER = auto()
    """Its name lacks `_total`, which Prometheus' client adds to all that it calls counters."""
    HISTOGRAM = auto()


@dataclass(frozen=True, slots=True)
class Metric:
    name: str
    kind: Kind
    description: str
    labels: tuple[str, ...] = ()
    buckets: tuple[float, ...] = ()


def _gauge(name: str, description: str, *labels: str) -> Metric:
    return Metric(name, Kind.GAUGE, description, labels)


def _counter(name: str, description: str, *labels: str) -> Metric:
    kind = Kind.COUNTER if name.endswith("_total") else Kind.BARE_COUNTER
    return Metric(name, kind, description, labels)


_GPU = ("gpu_resource_name", "gpu_name", "dra_drivers")
_PASS_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_MACHINE_SECONDS = (5, 15, 30, 60, 90, 120, 180, 300, 450, 600, 900, 1800, 3600)

SAFE_TO_AUTOSCALE = _gauge(
    "cluster_autoscaler_cluster_safe_to_autoscale",
    "1 while the view is current, the Nodes are known to be our Cluster's, "
    "and no more of them are unready than the flags tolerate.",
)
NODES = _gauge(
    "cluster_autoscaler_nodes_count",
    "Nodes that are ready, unready, notStarted or suspended (always 0), "
    "and Machines that are unregistered or longUnregistered.",
    "state",
)
MAX_NODES = _gauge(
    "cluster_autoscaler_max_nodes_count",
    "The sum of the groups' maximum sizes, or --max-nodes-total if that is lower.",
)
NODE_GROUPS = _gauge(
    "cluster_autoscaler_node_groups_count",
    "Node groups that are autoscaled, or autoprovisioned (always 0).",
    "node_group_type",
)
UNSCHEDULABLE_PODS = _gauge(
    "cluster_autoscaler_unschedulable_pods_count",
    "Pods that are unschedulable, or scheduler_unprocessed by a bypassed scheduler.",
    "type",
)
CORES = _gauge("cluster_autoscaler_cluster_cpu_current_cores", "Cores of the nodes that stay.")
MEMORY = _gauge("cluster_autoscaler_cluster_memory_current_bytes", "Memory of the nodes that stay.")
CORE_LIMITS = _gauge(
    "cluster_autoscaler_cpu_limits_cores", "The minimum and maximum of --cores-total.", "direction"
)
MEMORY_LIMITS = _gauge(
    "cluster_autoscaler_memory_limits_bytes",
    "The minimum and maximum of --memory-total.",
    "direction",
)
UNNEEDED_NODES = _gauge("cluster_autoscaler_unneeded_nodes_count", "Nodes whose idle timer runs.")
UNREMOVABLE_NODES = _gauge(
    "cluster_autoscaler_unremovable_nodes_count",
    "Nodes that are kept, by Cluster Autoscaler's number for the reason.",
    "reason",
)
IN_COOLDOWN = _gauge(
    "cluster_autoscaler_scale_down_in_cooldown", "1 while a scale-down delay holds every group."
)
PENDING_DELETIONS = _gauge("cluster_autoscaler_pending_node_deletions", "Nodes being removed.")
LAST_ACTIVITY = _gauge(
    "cluster_autoscaler_last_activity",
    "Unix time of the last turn of the loop (main), "
    "and of the last that succeeded (autoscaling, scaleUp, scaleDown).",
    "activity",
)
FUNCTION_DURATION = Metric(
    "cluster_autoscaler_function_duration_seconds",
    Kind.HISTOGRAM,
    "Time of a turn of the loop (main), of a pass over pending pods (scaleUp), "
    "of a pass that also judges nodes (scaleDown), "
    "and of a search for cheaper nodes (consolidation).",
    ("function",),
    _PASS_SECONDS,
)
FUNCTION_QUANTILES = _gauge(
    "cluster_autoscaler_function_duration_quantile_seconds",
    "The 0.5, 0.9 and 0.99 quantiles of the last 360 of those times.",
    "function",
    "quantile",
)
NODE_TAINTS = _gauge(
    "cluster_autoscaler_node_taints_count",
    "Taints on nodes, by key if it is a well-known one, else startup-taint, status-taint or other.",
    "type",
)
OVERFLOWING = _gauge(
    "cluster_autoscaler_overflowing_controllers_count",
    "Always 0: a controller's pods may have any number of shapes.",
)
ERRORS = _counter(
    "cluster_autoscaler_errors_total",
    "Lost watches (apiCallError), rejected writes (cloudProviderError) "
    "and turns that could not write the log (internalError).",
    "type",
)
SCALED_UP = _counter("cluster_autoscaler_scaled_up_nodes_total", "Replicas added.", *_GPU)
SCALED_DOWN = _counter(
    "cluster_autoscaler_scaled_down_nodes_total",
    "Nodes removed because they were empty, underutilized or unready.",
    "reason",
    *_GPU,
)
FAILED_SCALE_UPS = _counter(
    "cluster_autoscaler_failed_scale_ups_total",
    "Scale-ups that ended in a timeout, a cloudProviderError or an apiCallError.",
    "reason",
    *_GPU,
)
FAILED_NODES = _counter(
    "cluster_autoscaler_failed_node_creations_total",
    "Nodes that those scale-ups did not deliver.",
    "reason",
)
UNREGISTERED_REMOVED = _counter(
    "cluster_autoscaler_old_unregistered_nodes_removed_count",
    "Machines without a node that were removed.",
)
EVICTED_PODS = _counter(
    "cluster_autoscaler_evicted_pods_total",
    "Pods whose eviction for a removal succeeded or failed.",
    "eviction_result",
)
SKIPPED = _counter(
    "cluster_autoscaler_skipped_scale_events_count",
    "Refusals to scale up or down because of the CpuResourceLimit or MemoryResourceLimit.",
    "direction",
    "reason",
)
GROUP_MINIMUM = _gauge("cluster_autoscaler_node_group_min_count", "Minimum size.", "node_group")
GROUP_MAXIMUM = _gauge("cluster_autoscaler_node_group_max_count", "Maximum size.", "node_group")
GROUP_TARGET = _gauge("cluster_autoscaler_node_group_target_count", "Replicas.", "node_group")
GROUP_HEALTHY = _gauge(
    "cluster_autoscaler_node_group_healthiness",
    "0 while anything but backoff or its maximum keeps the group from growing, else 1.",
    "node_group",
)
GROUP_BACKOFF = _gauge(
    "cluster_autoscaler_node_group_backoff_status",
    "1 while the group backs off for this reason.",
    "node_group",
    "reason",
)

INFO = _gauge("capstan_info", "Always 1.", "version", "build", "dry_run")
LEADER = _gauge("capstan_leader", "1 while this process decides, 0 while it waits for the Lease.")
STANDING_IN = _gauge("capstan_standing_in", "1 while a process with --standby decides, else 0.")
VIEW_STALE = _gauge(
    "capstan_view_stale_seconds", "For how long the view has been stale; 0 while it is current."
)
PROBLEMS = _gauge(
    "capstan_problems",
    "Problems that last, by effect and by the code of their reason. PodWaiting counts pods.",
    "effect",
    "reason",
    "node_group",
)
OLDEST_WAIT = _gauge(
    "capstan_oldest_pending_pod_age_seconds",
    "Age of the oldest pod that waits for a node and should get one; 0 if none does.",
)
REPLICAS = _gauge("capstan_group_replicas", "Replicas of the group.", "node_group")
BACKOFF_LEFT = _gauge(
    "capstan_group_backoff_seconds", "What is left of the group's backoff; 0 if none.", "node_group"
)
PROMISED = _gauge("capstan_promised_nodes", "Nodes on their way that pods count on.", "node_group")
REMOVALS = _gauge("capstan_removals_in_progress", "Machines being removed.", "node_group")
OLDEST_DRAIN = _gauge(
    "capstan_oldest_drain_age_seconds",
    "For how long the group's slowest node has been leaving; 0 if none is.",
    "node_group",
)
OLDEST_HOLD = _gauge(
    "capstan_oldest_hold_age_seconds",
    "Age of Capstan's oldest pause on a group, or hook on a Machine; 0 if there is none.",
    "kind",
)
HOURLY_COST = _gauge(
    "capstan_group_hourly_cost",
    "What the group's nodes that have a price cost for an hour. "
    "`assumed` is true while no group has one, and costs go by size.",
    "node_group",
    "assumed",
)
UNPRICED = _gauge("capstan_group_unpriced_nodes", "Nodes that this cost leaves out.", "node_group")
HOURLY_SAVING = _gauge(
    "capstan_consolidation_hourly_saving",
    "What consolidation could save for an hour as last estimated, whether or not it is on.",
    "assumed",
)
REPLACEMENTS = _counter(
    "capstan_replacements_total",
    "Replacements that were done or undone, and probes of stock (probe_done, probe_undone).",
    "outcome",
)
DECISIONS = _counter("capstan_decisions_total", "Decisions logged, by event type.", "type")
PROVISION_DURATION = Metric(
    "capstan_node_provision_duration_seconds",
    Kind.HISTOGRAM,
    "Time from the decision to scale up until a node is usable.",
    buckets=_MACHINE_SECONDS,
)
REMOVAL_DURATION = Metric(
    "capstan_removal_duration_seconds",
    Kind.HISTOGRAM,
    "Time from the decision to remove a Machine until it is gone.",
    buckets=_MACHINE_SECONDS,
)
KUBERNETES_EVENTS = _counter(
    "capstan_kubernetes_events_total",
    "Kubernetes Events that were written, dropped from a full queue, or failed.",
    "result",
)
LOG_SIZE = _gauge("capstan_log_size_bytes", "Size of the log, without its write-ahead file.")
LOG_MAX_SIZE = _gauge(
    "capstan_log_max_size_bytes", "Size beyond which retention drops events; 0 for no limit."
)
VOLUME_SIZE = _gauge("capstan_log_volume_size_bytes", "Size of the log's file system.")
VOLUME_AVAILABLE = _gauge("capstan_log_volume_available_bytes", "Free space on that file system.")
LOG_WRITABLE = _gauge("capstan_log_writable", "0 while appends fail and nothing is acted on.")
LOG_POSITION = _gauge("capstan_log_position", "Sequence number of the newest event.")

FLEET_CLUSTERS = _gauge("capstan_fleet_clusters", "Clusters that a fleet selects.")
FLEET_REPLICAS = _gauge("capstan_fleet_replicas", "Live replicas of a fleet, as this one sees it.")
FLEET_SERVING = _gauge(
    "capstan_fleet_cluster_up",
    "For each Cluster that this replica holds: 1 while its controller runs or stands by, else 0.",
)
FLEET_FAILURES = _counter(
    "capstan_fleet_cluster_failures_total",
    "Times that a Cluster's controller failed or could not start, because of its annotations, "
    "connection, log or health, or a bug.",
    "cause",
)

METRICS = tuple(value for value in list(globals().values()) if isinstance(value, Metric))
