"""GCP's provider reports a failed creation only in an Event of the GCPMachine."""

import re

from controller.model.facts.machines import Refusal
from controller.observing.management.objects import Reference
from controller.observing.messages import stable_message
from controller.observing.wire import ObjectMeta, RawJson, Wire, read

TEMPLATE_KIND = "GCPMachineTemplate.infrastructure.cluster.x-k8s.io"
WARNINGS = "involvedObject.kind=GCPMachine,type=Warning"

# Every error of a reconcile has the same reason, and many leave an instance on its way: a rate
# limit, or a timeout while waiting for the operation. These are of an operation that has failed.
_NO_INSTANCE = re.compile(
    r"\b((ZONE_RESOURCE_POOL|IP_SPACE)_EXHAUSTED(_WITH_DETAILS)?"
    r"|RESOURCE_POOL_EXHAUSTED|QUOTA_EXCEEDED) - .*"
)


class _KubernetesEvent(Wire, frozen=True):
    metadata: ObjectMeta
    involved_object: Reference = Reference()
    message: str = ""


def decode_event(raw: RawJson) -> tuple[Refusal, ...]:
    event = read(raw, _KubernetesEvent)
    if not (found := _NO_INSTANCE.search(event.message)):
        return ()
    # A MachineSet gives a Machine and its infrastructure the same name.
    machine = f"{event.metadata.namespace}/{event.involved_object.name}"
    return (Refusal(event.metadata.key, machine, stable_message(found[0])),)
