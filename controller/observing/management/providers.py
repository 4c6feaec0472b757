"""How infrastructure providers say that a Machine will get no instance.

Cluster API copies the `Ready` condition of a provider's machine to the Machine's
`InfrastructureReady`, and nothing else. An old-style `Ready` keeps the reason and severity of the
step that failed. A new-style one is `NotReady` whatever happens, so only its message tells.
docs/providers.md has the table.
"""

import re
from collections.abc import Iterator

from controller.observing.management.objects import CapiCondition, MachineObject

# After these the provider does not try again, so only another Machine can help.
_FINAL = re.compile(
    r"^(InstanceTerminated|InstanceStateError|ServerCreateFailedIrrecoverableError):"
    r"|ServerCreated: Server creation failed with an irrecoverable error"
)
# The severity Error counts too, whatever the provider. Warning does not: on AWS every boot has it.
_RETRIED = re.compile(
    r"^(InstanceProvisionFailed"  # AWS
    r"|Failed|VMProvisionFailed"  # Azure
    r"|InstanceCreateFailed|PortCreateFailed"  # OpenStack
    r"|CloningFailed|PoweringOnFailed|TaskFailure"  # vSphere
    r"|ServerCreateFailedReason|NoAvailableHost"  # Hetzner
    r"|AssociateBMHFailed"  # Metal3
    r"):"
    r"|VirtualMachineProvisioned: (TaskFailed|error |unable to |failed to )"
    r"|(?i:no available host)"
)


def final_failure(source: MachineObject) -> str:
    final = (text for _, text in _infrastructure_errors(source) if _FINAL.search(text))
    return source.failure or next(final, "")


def retried_failure(source: MachineObject) -> str:
    """The provider could not create the instance, and will try again."""
    for condition, text in _infrastructure_errors(source):
        if condition.severity == "Error" or _RETRIED.search(text):
            return text
    return ""


def _infrastructure_errors(source: MachineObject) -> Iterator[tuple[CapiCondition, str]]:
    for conditions in (source.legacy_conditions, source.conditions):
        condition = conditions["InfrastructureReady"]
        if condition.status == "False" and not source.metadata.deletion_timestamp:
            yield condition, f"{condition.reason}: {condition.message}"
