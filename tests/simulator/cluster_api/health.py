"""MachineHealthChecks: which Machines their owners are told to replace."""

import math
from collections.abc import Iterable, Iterator
from datetime import datetime

from controller.kube.api import Json
from controller.simulation.documents import (
    annotations_of,
    condition,
    condition_of,
    dig,
    key_of,
    labels_of,
    seconds_since,
)
from controller.simulation.selectors import selects
from tests.simulator.cluster_api import names


def check_health(
    machine: Json, node: Json | None, checks: Iterable[Json], now: datetime
) -> tuple[list[Json], float]:
    """The Machine's health conditions, and the seconds until time alone could change them."""
    covering = [check for check in checks if _covers(check, machine)]
    if not covering or names.SKIP_REMEDIATION in annotations_of(machine):
        return [], math.inf
    deadlines = [entry for check in covering for entry in _deadlines(check, machine, node, now)]
    seconds, reason = min(deadlines, default=(math.inf, ""))
    if seconds > 0:
        return [condition("HealthCheckSucceeded", True, "HealthCheckSucceeded")], seconds
    return [
        condition("HealthCheckSucceeded", False, reason, "Health check failed"),
        condition("OwnerRemediated", False, "WaitingForRemediation", "Waiting for remediation"),
    ], math.inf


def _covers(check: Json, machine: Json) -> bool:
    return (
        key_of(check)[0] == key_of(machine)[0]
        and check["spec"]["clusterName"] == machine["spec"]["clusterName"]
        and selects(check["spec"]["selector"], labels_of(machine))
    )


def _deadlines(
    check: Json, machine: Json, node: Json | None, now: datetime
) -> Iterator[tuple[float, str]]:
    if names.REMEDIATE in annotations_of(machine):
        yield 0, "HasRemediateAnnotation"
    elif node:
        for rule in dig(check, "spec.checks.unhealthyNodeConditions", ()):
            found = condition_of(node, rule["type"])
            if found.get("status") == rule["status"]:
                lasted = seconds_since(found["lastTransitionTime"], now)
                yield rule["timeoutSeconds"] - lasted, "UnhealthyNode"
    elif dig(machine, "status.nodeRef"):
        yield 0, "NodeDeleted"
    elif timeout := dig(check, "spec.checks.nodeStartupTimeoutSeconds", 600):
        age = seconds_since(machine["metadata"]["creationTimestamp"], now)
        yield timeout - age, "NodeStartupTimeout"
