"""What real infrastructure providers put in their machines' `Ready` condition, and when."""

from dataclasses import dataclass

from controller.simulation.provider import OUT_OF_STOCK, NotReady


@dataclass(frozen=True, slots=True)
class Dialect:
    booting: NotReady | None
    """The most alarming thing that it says in a healthy boot."""
    no_stock: NotReady | None
    retry_seconds: float | None
    """How long it waits before it asks the cloud again. None if it never does."""
    reclaimed: NotReady | None = None
    sets_failure: bool = False
    """It sets the deprecated failure fields once the instance is gone."""
    no_stock_event: str = ""
    """The message of a Warning about its GCPMachine."""


_STEPS = "0 of 2 completed"

DIALECTS = {
    "simulated": Dialect(booting=None, no_stock=OUT_OF_STOCK, retry_seconds=0),
    # A step counter takes the place of EC2's error. Its retries slow down; a minute is typical.
    "aws": Dialect(
        booting=NotReady("InstanceNotReady", "Warning", _STEPS),
        no_stock=NotReady("InstanceProvisionFailed", "Error", _STEPS),
        retry_seconds=60,
        reclaimed=NotReady("InstanceTerminated", "Error", "1 of 2 completed"),
        sets_failure=True,
    ),
    "azure": Dialect(
        booting=NotReady("Creating", "Info", "virtualmachine creating or updating"),
        no_stock=NotReady(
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
        booting=NotReady("InstanceNotReady", message="Instance is building"),
        no_stock=NotReady("InstanceStateError", message="Instance is in ERROR state"),
        retry_seconds=None,
        reclaimed=NotReady("InstanceDeleted", message="Instance has been deleted"),
    ),
    "vsphere": Dialect(
        booting=NotReady("NotReady", message="* VirtualMachineProvisioned: WaitingForClone"),
        no_stock=NotReady("NotReady", message="* VirtualMachineProvisioned: TaskFailed"),
        retry_seconds=60,
    ),
    "hetzner": Dialect(
        booting=NotReady("ServerOff", "Info", "server is switched off"),
        no_stock=NotReady(
            "ServerCreateFailedIrrecoverableError",
            "Error",
            "Server creation failed with an irrecoverable error: resource_unavailable",
        ),
        retry_seconds=None,
    ),
    "metal3": Dialect(
        booting=NotReady("NotReady", message="* Metal3DataReady: WaitingForMetal3Data"),
        no_stock=NotReady("NotReady", message="* AssociateBareMetalHost: no available host found"),
        retry_seconds=30,
    ),
}

POOL_PROVIDERS = {
    "aws": {"pool_honours_marks": False, "pool_poll_seconds": 180},
    "azure": {},
    "gcp": {"pool_honours_marks": False, "pool_poll_seconds": 60, "pool_has_machines": False},
}
"""The options of `DetailedGroupDesign` that make a pool behave like each real provider's."""
