"""Every kind that is watched in the workload cluster.

To watch another, add its fact to `model/facts/`, its decoder to `workload/`, and a row here, which
may spell out its own `Resource`. The watch, the permissions that `check` asks for and the simulated
API server follow from the row, and the view's index from the fact's `indexed_by`. A test says what
the chart's ClusterRole lacks.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from controller.kube import resources
from controller.kube.api import Resource
from controller.model.event import Fact
from controller.model.facts import storage
from controller.model.facts.capacity import (
    CapacityBuffer,
    CapacityQuota,
    PodTemplate,
    ProvisioningRequest,
    ResourceQuota,
)
from controller.model.facts.devices import (
    DeviceClass,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
)
from controller.model.facts.nodes import Node
from controller.model.facts.pods import Budget, DaemonSet, Namespace, Pod, PodController
from controller.model.settings import Settings
from controller.observing.wire import RawJson
from controller.observing.workload import drivers
from controller.observing.workload.budgets import decode_budget
from controller.observing.workload.capacity import (
    decode_buffer,
    decode_quota,
    decode_request,
    decode_resource_quota,
)
from controller.observing.workload.daemon_sets import decode_daemon_set
from controller.observing.workload.devices import decode_device_class, decode_slice
from controller.observing.workload.namespaces import decode_namespace
from controller.observing.workload.nodes import decode_node
from controller.observing.workload.pod_controllers import decode_in_full, decode_pod_controller
from controller.observing.workload.pod_templates import decode_pod_template
from controller.observing.workload.pods import decode_pod
from controller.observing.workload.resource_claims import (
    decode_claim_template,
    decode_resource_claim,
)
from controller.observing.workload.volumes import decode_claim, decode_volume

Decoder = Callable[[RawJson], Fact | tuple[Fact, ...] | None]
"""Raises `Malformed`. None is for an object of no interest. A pod gives a Pod and its Shape."""


@dataclass(frozen=True, slots=True)
class WorkloadKind:
    resource: Resource
    fact: type[Fact]
    decode: Decoder
    optional: bool = False
    """Capstan works without it, if it is forbidden or not served, but may misjudge a fit."""

    @property
    def key_prefix(self) -> str:
        """Tells apart the kinds that share a class of fact."""
        return f"{self.resource.kind}/" if self.fact in (DaemonSet, PodController) else ""

    def key(self, namespace: str, name: str) -> str:
        return f"{self.key_prefix}{namespace}/{name}" if self.resource.namespaced else name


def _pod_controller(resource: Resource) -> WorkloadKind:
    return WorkloadKind(resource, PodController, partial(decode_pod_controller, resource.kind))


_optional = partial(WorkloadKind, optional=True)

WORKLOAD_KINDS = (
    WorkloadKind(resources.NODES, Node, decode_node),
    WorkloadKind(resources.PODS, Pod, decode_pod),
    WorkloadKind(resources.NAMESPACES, Namespace, decode_namespace),
    WorkloadKind(resources.DAEMON_SETS, DaemonSet, decode_daemon_set),
    _pod_controller(resources.REPLICA_SETS),
    _pod_controller(resources.REPLICATION_CONTROLLERS),
    _pod_controller(resources.STATEFUL_SETS),
    _pod_controller(resources.JOBS),
    WorkloadKind(resources.BUDGETS, Budget, decode_budget),
    WorkloadKind(resources.CLAIMS, storage.Claim, decode_claim),
    WorkloadKind(resources.VOLUMES, storage.Volume, decode_volume),
    WorkloadKind(resources.STORAGE_CLASSES, storage.StorageClass, drivers.decode_storage_class),
    _optional(resources.CSI_NODES, storage.CsiNode, drivers.decode_csi_node),
    _optional(resources.CSI_DRIVERS, storage.CsiDriver, drivers.decode_csi_driver),
    _optional(
        resources.STORAGE_CAPACITIES, storage.StorageCapacity, drivers.decode_storage_capacity
    ),
    _optional(resources.ATTACHMENTS, storage.Attachment, drivers.decode_attachment),
    _optional(resources.DEVICE_CLASSES, DeviceClass, decode_device_class),
    _optional(resources.RESOURCE_SLICES, ResourceSlice, decode_slice),
    _optional(resources.RESOURCE_CLAIMS, ResourceClaim, decode_resource_claim),
    _optional(resources.CLAIM_TEMPLATES, ResourceClaimTemplate, decode_claim_template),
)
"""Those that are watched whatever the settings."""


def kinds_for(settings: Settings) -> list[WorkloadKind]:
    """With the kinds that flags turn on, and decoders that know the settings."""
    return [_configured(row, settings) for row in (*WORKLOAD_KINDS, *_turned_on(settings))]


def _turned_on(settings: Settings) -> Iterator[WorkloadKind]:
    if settings.enable_provisioning_requests:
        decode = partial(decode_request, instance=settings.check_capacity_processor_instance)
        yield _optional(resources.REQUESTS, ProvisioningRequest, decode)
    if settings.reads_buffers:
        yield _optional(resources.BUFFERS, CapacityBuffer, decode_buffer)
    if settings.reads_buffers or settings.enable_provisioning_requests:
        yield _optional(resources.POD_TEMPLATES, PodTemplate, decode_pod_template)
    if settings.capacity_buffer_controller_enabled:
        yield replace(_pod_controller(resources.DEPLOYMENTS), optional=True)
        yield _optional(resources.RESOURCE_QUOTAS, ResourceQuota, decode_resource_quota)
    if settings.capacity_quotas_enabled:
        yield _optional(resources.QUOTAS, CapacityQuota, decode_quota)


def _configured(row: WorkloadKind, settings: Settings) -> WorkloadKind:
    decode: Callable[..., Any] = row.decode
    needs_controllers = (
        settings.enable_proactive_scaleup or settings.capacity_buffer_controller_enabled
    )
    if row.fact is Node:
        decode = partial(decode, capi_group=settings.capi_group)
    elif row.fact in (Pod, DaemonSet, PodTemplate) and settings.scheduler_config_file:
        decode = partial(decode, scheduler=settings.scheduler_config_file)
    elif row.fact is PodController and needs_controllers:
        decode = partial(
            decode_in_full,
            row.resource.kind,
            proactive=settings.enable_proactive_scaleup,
            buffers=settings.capacity_buffer_controller_enabled,
            scheduler=settings.scheduler_config_file,
        )
    return replace(row, decode=decode)
