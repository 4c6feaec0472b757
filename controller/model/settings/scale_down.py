"""Settings that decide which nodes are removed, and how."""

from datetime import timedelta
from typing import ClassVar, Literal

from controller.model.settings import values
from controller.model.settings.section import Section, different, new, same

_OWN_DRAIN_ONLY = "Applies only when Capstan drains: see --drain-by."


class ScaleDownSettings(Section):
    title: ClassVar[str] = "Scale-down"

    scale_down_enabled: bool = same(True, "Remove nodes that are not needed.")
    scale_down_unready_enabled: bool = same(True, "Remove unready nodes too.")
    scale_down_unneeded_time: values.Duration = different(
        timedelta(minutes=10),
        "How long a node must be unneeded before it is removed.",
        "The timer survives a restart; time in which the cluster was not observed does not count.",
    )
    scale_down_unready_time: values.Duration = same(
        timedelta(minutes=20), "How long an unready node must be unneeded before it is removed."
    )
    scale_down_min_node_age: values.Duration = new(
        timedelta(0), "A node younger than this is no candidate and gets no soft taint."
    )
    scale_down_during_rollout: bool = new(True, "Go on removing nodes while their group rolls out.")
    scale_down_utilization_threshold: values.Ratio = same(
        0.5, "A node stays if more than this share of its cpu or memory is requested."
    )
    scale_down_gpu_utilization_threshold: values.Ratio = same(
        0.5, "A GPU node stays if more than this share of its GPUs is requested."
    )
    scale_down_delay_after_add: values.Duration = different(
        timedelta(minutes=10),
        "Pause in scale-down after a scale-up.",
        "A removal of other groups' empty nodes that has begun goes on to its end.",
    )
    scale_down_delay_after_delete: values.Duration = same(
        timedelta(0), "Pause in scale-down after a removal."
    )
    scale_down_delay_after_failure: values.Duration = same(
        timedelta(minutes=3), "Pause in scale-down after a failed removal."
    )
    scale_down_delay_type_local: bool = same(
        False, "Apply those pauses only to the group that caused them."
    )
    ignore_daemonsets_utilization: bool = same(False, "Leave DaemonSet pods out of utilization.")
    ignore_mirror_pods_utilization: bool = same(False, "Leave mirror pods out of utilization.")
    unremovable_node_recheck_timeout: values.Duration = same(
        timedelta(minutes=5), "Time before a node that could not be removed is considered again."
    )
    skip_nodes_with_system_pods: bool = same(
        True, "Keep nodes with kube-system pods that no PodDisruptionBudget covers."
    )
    skip_nodes_with_local_storage: bool = same(
        True, "Keep nodes with pods that use hostPath, or emptyDir on disk."
    )
    skip_nodes_with_custom_controller_pods: bool = same(
        True, "Keep nodes with pods that a custom controller owns."
    )
    blocking_system_pod_distruption_timeout: values.Duration = different(
        timedelta(hours=1),
        "Age at which a kube-system pod stops keeping its node.",
        "A pod that is marked as not safe to evict keeps its node at any age.",
    )
    min_replica_count: values.Count = same(
        0, "Keep nodes with pods of a ReplicaSet or ReplicationController smaller than this."
    )


class ConsolidationSettings(Section):
    title: ClassVar[str] = "Consolidation"

    consolidate: bool = new(
        False, "Remove or replace nodes, however well used, when that lowers the bill."
    )
    consolidation_cooldown: values.Duration = new(
        timedelta(minutes=10), "How long consolidation leaves a node alone after its pods changed."
    )
    consolidation_budget: values.Nodes = new(
        values.Share(10, is_percentage=True),
        "Consolidation begins no drain while so many nodes are draining or unready.",
    )
    consolidation_window: values.Windows = new(
        (), "If given, consolidation begins drains only at these times."
    )


class DrainSettings(Section):
    title: ClassVar[str] = "Draining"

    drain_by: Literal["cluster-api", "autoscaler"] = new(
        "cluster-api",
        "Who drains a node. With cluster-api, its hooks, MachineDrainRules and timeouts apply; "
        "with autoscaler, or where Cluster API would skip its drain, Capstan cordons and evicts "
        "first.",
    )
    max_scale_down_parallelism: values.Count = same(10, "Most nodes being removed at once.")
    max_drain_parallelism: values.Count = same(1, "Most nodes with pods being removed at once.")
    max_evictions_per_hour: values.Count = new(
        0, "Most pods that scale-down and consolidation evict in any hour; 0 for no limit."
    )
    max_graceful_termination_sec: values.Count = different(
        600, "Seconds that an evicted pod gets to terminate.", _OWN_DRAIN_ONLY
    )
    drain_priority_config: values.DrainPriorities = different(
        (),
        "Evict in order of priority, with these seconds to terminate. Replaces "
        "--max-graceful-termination-sec.",
        _OWN_DRAIN_ONLY,
    )
    max_pod_eviction_time: values.Duration = different(
        timedelta(minutes=2), "How long a refused eviction is retried.", _OWN_DRAIN_ONLY
    )
    cordon_node_before_terminating: bool = different(
        True, "Cordon a node before draining it.", _OWN_DRAIN_ONLY
    )
    taint_node_before_terminating: bool = new(
        True, "Taint a node with ToBeDeletedByClusterAutoscaler before removing it."
    )
    daemonset_eviction_for_empty_nodes: bool = different(
        False, "Evict DaemonSet pods from empty nodes.", _OWN_DRAIN_ONLY
    )
    daemonset_eviction_for_occupied_nodes: bool = different(
        True, "Evict DaemonSet pods from nodes that have other pods.", _OWN_DRAIN_ONLY
    )
    node_delete_delay_after_taint: values.Duration = same(
        timedelta(seconds=5), "Wait between tainting a node and removing it."
    )
    node_deletion_delay_timeout: values.Duration = same(
        timedelta(minutes=2), "Longest time that a delay-deletion annotation holds up a removal."
    )
    max_bulk_soft_taint_count: values.Count = same(
        10, "Most PreferNoSchedule taints added or lifted in one pass; 0 for no soft taints."
    )
