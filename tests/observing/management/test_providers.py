"""The words of real providers, as each release of Cluster API shows them on the Machine."""

import json

import pytest

from controller.audit.redaction.error_codes import codes_in
from controller.observing.management.gcp import decode_event
from tests.observing.documents import DECODE, RELEASES, condition, document, status_in

STEPS = "0 of 2 completed"
IRRECOVERABLE = "Server creation failed with an irrecoverable error: resource_unavailable"


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize(
    ("reason", "severity", "message", "meaning"),
    [
        ("InstanceProvisionStarted", "Info", STEPS, None),
        ("InstanceNotReady", "Warning", STEPS, None),
        ("InstanceProvisionFailed", "Error", STEPS, "refusal"),
        ("InstanceTerminated", "Error", STEPS, "failure"),
        ("Creating", "Info", "virtualmachine creating or updating", None),
        ("Failed", "Error", "virtualmachine failed to create or update", "refusal"),
        ("InstanceCreateFailed", "", "Quota exceeded for cores", "refusal"),
        ("InstanceStateError", "", "", "failure"),
        ("TaskFailure", "Info", "Insufficient resources", "refusal"),
        ("NotReady", "", "* VirtualMachineProvisioned: PoweringOn", None),
        ("NotReady", "", "* VirtualMachineProvisioned: unable to get datastore", "refusal"),
        ("ServerCreateFailedReason", "Warning", "resource_limit_exceeded", "refusal"),
        ("ServerCreateFailedIrrecoverableError", "Error", IRRECOVERABLE, "failure"),
        ("NotReady", "", f"* ServerCreated: {IRRECOVERABLE}", "failure"),
        ("NotReady", "", "* AssociateBareMetalHost: no available host found. Requeuing", "refusal"),
        ("UnheardOf", "Error", "", "refusal"),
        ("UnheardOfFailed", "Warning", "", None),
    ],
)
def test_a_refusal_is_told_from_a_boot(release, reason, severity, message, meaning):
    mirror = condition("InfrastructureReady", "False", reason, message)
    status = status_in(release, [mirror], {"conditions": [mirror | {"severity": severity}]})

    machine = DECODE.machine(document("Machine", **status))

    assert ("failure" if machine.failure else "refusal" if machine.refusal else None) == meaning


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize(
    ("reason", "legacy_reason", "deleted"),
    [("NodeDeleted", "NodeNotFound", True), ("NodeNotHealthy", "NodeConditionsFailed", False)],
)
def test_cluster_api_says_whether_the_node_is_gone(release, reason, legacy_reason, deleted):
    legacy = {"conditions": [condition("NodeHealthy", "False", legacy_reason)]}
    new = [condition("NodeHealthy", "False", reason)]
    status = status_in(release, new, legacy, nodeRef={"name": "n1"})

    assert DECODE.machine(document("Machine", **status)).node_deleted == deleted


def gcp_refusals(error):
    event = {
        "metadata": {"namespace": "ns", "name": "m.1"},
        "involvedObject": {"kind": "GCPMachine", "name": "m"},
        "message": f"Reconcile error - {error}",
    }
    return decode_event(json.dumps(event).encode())


@pytest.mark.parametrize(
    "code",
    [
        "ZONE_RESOURCE_POOL_EXHAUSTED",
        "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS",
        "RESOURCE_POOL_EXHAUSTED",
        "QUOTA_EXCEEDED",
        "IP_SPACE_EXHAUSTED",
        "IP_SPACE_EXHAUSTED_WITH_DETAILS",
    ],
)
def test_a_failed_operation_on_gcp_is_a_refusal_whose_code_survives_redaction(code):
    [refusal] = gcp_refusals(f"googleapi: Error 503: {code} - None left.")
    assert (refusal.machine, codes_in(refusal.message)) == ("ns/m", [code])


@pytest.mark.parametrize(
    "error",
    [
        "context deadline exceeded",
        "googleapi: Error 403: Quota exceeded for quota metric 'Queries', rateLimitExceeded",
        "googleapi: Error 503: Internal error. Please try again, backendError",
        "failed to retrieve bootstrap data",
    ],
)
def test_other_errors_on_gcp_are_no_refusal(error):
    assert gcp_refusals(error) == ()
