"""The machines on offer, at AWS's on-demand prices in dollars an hour."""

from typing import NamedTuple

TYPE_LABEL = "node.kubernetes.io/instance-type"


class InstanceType(NamedTuple):
    name: str
    cores: int
    gib: int
    gpus: int
    price: float


GENERAL = (
    InstanceType("c6i.xlarge", 4, 8, 0, 0.17),
    InstanceType("c6i.2xlarge", 8, 16, 0, 0.34),
    InstanceType("c6i.8xlarge", 32, 64, 0, 1.36),
    InstanceType("m6i.2xlarge", 8, 32, 0, 0.384),
    InstanceType("m6i.4xlarge", 16, 64, 0, 0.768),
    InstanceType("m6i.8xlarge", 32, 128, 0, 1.536),
    InstanceType("r6i.2xlarge", 8, 64, 0, 0.504),
    InstanceType("r6i.4xlarge", 16, 128, 0, 1.008),
)
WITH_GPUS = (
    *(each for each in GENERAL if each.cores >= 16),
    # Pods of 32 cores and no GPU are common, and a node of 32 cores has less than that to give.
    InstanceType("c6i.12xlarge", 48, 96, 0, 2.04),
    InstanceType("g5.xlarge", 4, 16, 1, 1.006),
    InstanceType("g5.2xlarge", 8, 32, 1, 1.212),
    InstanceType("g5.4xlarge", 16, 64, 1, 1.624),
    InstanceType("g5.8xlarge", 32, 128, 1, 2.448),
    InstanceType("g5.12xlarge", 48, 192, 4, 5.672),
    InstanceType("g5.24xlarge", 96, 384, 4, 8.144),
    InstanceType("g5.48xlarge", 192, 768, 8, 16.288),
)
