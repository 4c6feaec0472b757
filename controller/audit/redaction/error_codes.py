"""The codes with which clouds and providers explain a failure. They say nothing of the sender."""

import re

_CODES = {
    "AWS": """
        InsufficientInstanceCapacity InsufficientFreeAddressesInSubnet InsufficientHostCapacity
        InsufficientReservedInstanceCapacity ReservationCapacityExceeded InstanceLimitExceeded
        VcpuLimitExceeded VolumeLimitExceeded MaxSpotInstanceCountExceeded SpotMaxPriceTooLow
        RequestLimitExceeded UnauthorizedOperation InvalidAMIID InvalidParameterValue
        InstanceProvisionFailed InstanceTerminated InstanceNotReady
    """,
    "Azure": """
        SkuNotAvailable AllocationFailed ZonalAllocationFailed OverconstrainedAllocationRequest
        OverconstrainedZonalAllocationRequest OperationNotAllowed QuotaExceeded SubnetIsFull
        AuthorizationFailed OSProvisioningTimedOut VMProvisionFailed
    """,
    "GCP": """
        ZONE_RESOURCE_POOL_EXHAUSTED ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS QUOTA_EXCEEDED
        RESOURCE_POOL_EXHAUSTED IP_SPACE_EXHAUSTED IP_SPACE_EXHAUSTED_WITH_DETAILS
    """,
    "OpenStack": "NoValidHost InstanceCreateFailed InstanceStateError PortCreateFailed",
    "vSphere": """
        CloningFailed PoweringOnFailed TaskFailure TaskFailed InsufficientResourcesFault NoDiskSpace
    """,
    "Hetzner": """
        resource_unavailable resource_limit_exceeded placement_error rate_limit_exceeded
        ServerCreateFailedIrrecoverableError ServerCreateFailedReason NoAvailableHost
    """,
    "Metal3": "AssociateBMHFailed",
    "Cluster API": """
        CreateError UpdateError InvalidConfiguration InsufficientResources JoinClusterTimeoutError
        WaitingForBootstrapData
    """,
}
ERROR_CODES = frozenset(" ".join(_CODES.values()).split())


def codes_in(message: str) -> list[str]:
    return [word for word in dict.fromkeys(re.findall(r"\w+", message)) if word in ERROR_CODES]
