"""What real infrastructure providers put in their machines' `Ready` condition, and when."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Words:
    reason: str
    severity: str = ""
    """Only old-style conditions have one."""
    message: str = ""


@dataclass(frozen=True, slots=True)
class Dialect:
    booting: Words | None
    """The most alarming thing that it says in a healthy boot."""
    no_stock: Words | None
    retry_seconds: float | None
    """How long it waits before it asks the cloud again. None if it never does."""
    reclaimed: Words | None = None
    sets_failure: bool = False
    """It sets the deprecated failure fields once the instance is gone."""
    no_stock_event: str = ""
    """The message of a Warning about its GCPMachine."""


_STEPS = "0 of 2 completed"

DIALECTS = {
    "simulated": Dialect(
        booting=None,
        no_stock=Words(
            "OutOfStock",
            "Error",
            "InsufficientInstanceCapacity: the zone has no instance of this type",
        ),
        retry_seconds=0,
    ),
    # A step counter takes the place of EC2's error. Its retries slow down; a minute is typical.
    "aws": Dialect(
        booting=Words("InstanceNotReady", "Warning", _STEPS),
        no_stock=Words("InstanceProvisionFailed", "Error", _STEPS),
        retry_seconds=60,
        reclaimed=Words("InstanceTerminated", "Error", "1 of 2 completed"),
        sets_failure=True,
    ),
    "azure": Dialect(
        booting=Words("Creating", "Info", "virtualmachine creating or updating"),
        no_stock=Words(
            "Failed", "Error", "virtualmachine failed to create or update. err: SkuNotAvailable"
        ),
        retry_seconds=60,
        sets_failure=True,
    ),
    # A GCPMachine has no conditions, and a failed creation is only an Event.
    "gcp": Dialect(
        booting=None,
        no_stock=None,
        retry_seconds=60,
        sets_failure=True,
        no_stock_event="Reconcile error - googleapi: Error 503: ZONE_RESOURCE_POOL_EXHAUSTED - "
        "The zone does not have enough resources available to fulfill the request.",
    ),
    "openstack": Dialect(
        booting=Words("InstanceNotReady", message="Instance is building"),
        no_stock=Words("InstanceStateError", message="Instance is in ERROR state"),
        retry_seconds=None,
        reclaimed=Words("InstanceDeleted", message="Instance has been deleted"),
    ),
    "vsphere": Dialect(
        booting=Words("NotReady", message="* VirtualMachineProvisioned: WaitingForClone"),
        no_stock=Words("NotReady", message="* VirtualMachineProvisioned: TaskFailed"),
        retry_seconds=60,
    ),
    "hetzner": Dialect(
        booting=Words("ServerOff", "Info", "server is switched off"),
        no_stock=Words(
            "ServerCreateFailedIrrecoverableError",
            "Error",
            "Server creation failed with an irrecoverable error: resource_unavailable",
        ),
        retry_seconds=None,
    ),
    "metal3": Dialect(
        booting=Words("NotReady", message="* Metal3DataReady: WaitingForMetal3Data"),
        no_stock=Words("NotReady", message="* AssociateBareMetalHost: no available host found"),
        retry_seconds=30,
    ),
}
