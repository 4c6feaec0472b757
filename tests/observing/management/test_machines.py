import json

import pytest

from controller.observing.annotations.table import OURS
from controller.observing.management.drain_rules import decode_drain_rule
from controller.observing.management.machines import AWAITS_MOVE
from controller.observing.management.sets import MOVES_MACHINES
from controller.observing.messages import stable_message
from tests.observing.documents import (
    CREATED,
    DECODE,
    RELEASES,
    condition,
    document,
    owned_by,
    scalable,
    status_in,
)

every_release = pytest.mark.parametrize("release", RELEASES)
HOLD = 'KubeadmControlPlane default/cp is upgrading ("ControlPlaneIsStable" preflight check failed)'
SKEW = 'The versions are too far apart ("KubeadmVersionSkew" preflight check failed)'


@every_release
def test_a_machine_without_a_node_shows_the_first_thing_missing(release):
    conditions = [
        condition("NodeHealthy", "Unknown", message="Waiting for a provider ID"),
        condition("InfrastructureReady", "False", message="Out of stock"),
        condition("HealthCheckSucceeded", "False"),
    ]
    status = status_in(
        release, conditions, {"conditions": conditions, "failureMessage": "No quota"}
    )

    machine = DECODE.machine(document("Machine", ownerReferences=owned_by("MachineSet"), **status))

    assert (machine.progress, machine.failure) == ("Out of stock", "No quota")
    assert (machine.unhealthy, machine.available) == (True, False)
    assert (machine.owner, machine.cluster) == ("MachineSet/default/a", "default/demo")


@every_release
def test_a_running_machine_is_available(release):
    legacy = {"conditions": [condition("NodeHealthy", "True")]}
    status = status_in(release, [condition("Available", "True")], legacy, nodeRef={"name": "n1"})

    machine = DECODE.machine(document("Machine", **status))

    assert (machine.node, machine.available, machine.progress) == ("n1", True, "")


@every_release
def test_a_deletion_is_acknowledged_only_by_the_manager(release):
    unseen = status_in(release, [condition("Deleting", "False", "NotDeleting")], phase="Running")
    seen = status_in(
        release,
        [condition("Deleting", "True", "DrainingNode", f"Drain (started at {CREATED}):\n* Pod a")],
        {"conditions": [condition("DrainingSucceeded", "False", message="Drain: * Pod a")]},
        phase="Deleting",
    )
    before, after = (document("Machine", deletionTimestamp=CREATED, **s) for s in (unseen, seen))

    assert not DECODE.reconcile_status(before).deletion_acknowledged
    assert DECODE.reconcile_status(after).deletion_acknowledged
    assert DECODE.machine(before).deletion_phase == ""
    assert DECODE.machine(after).deletion_phase == "DrainingNode"
    assert DECODE.machine(after).deletion_message == "Drain: * Pod a"


@every_release
def test_a_pause_is_acknowledged_from_release_1_9(release):
    status = status_in(release, [condition("Paused", "True")])

    progress = DECODE.reconcile_status(scalable(resourceVersion="77", **status))

    assert progress.paused_acknowledged == progress.reports_conditions == (release != "1.8")
    assert progress.resource_version == "77"


def test_a_move_is_pending_until_the_set_has_handed_over_and_the_machine_is_acknowledged():
    def moving(machines):
        annotations, status = {MOVES_MACHINES: "new"}, {"replicas": machines}
        return scalable(kind="MachineSet", annotations=annotations, status=status)

    assert DECODE.reconcile_status(moving(3)).move_pending
    assert not DECODE.reconcile_status(moving(2)).move_pending
    assert DECODE.reconcile_status(document("Machine", annotations={AWAITS_MOVE: ""})).move_pending


@pytest.mark.parametrize(
    "spec", [{"nodeDrainTimeout": "1m30s"}, {"deletion": {"nodeDrainTimeoutSeconds": 90}}]
)
def test_what_governs_a_deletion_is_read(spec):
    hooks = (DECODE.names.pre_drain_hook, "pre-terminate.delete.hook.machine.cluster.x-k8s.io/kcp")
    annotations = dict.fromkeys((*hooks, DECODE.names.delete_machine), "")
    annotations["runtime.cluster.x-k8s.io/pending-hooks"] = "Other,UpdateMachine"

    machine = DECODE.machine(document("Machine", spec=spec, annotations=annotations))

    assert (machine.drain_timeout_seconds, machine.hooks) == (90, hooks)
    assert (machine.marked, machine.updating, machine.skips_drain) == (True, True, False)


@every_release
@pytest.mark.parametrize(
    ("reason", "message", "blocked", "expected"),
    [
        ("PreflightCheckFailed", HOLD, f" is blocked because:\n* {HOLD}", (HOLD, "")),
        ("PreflightCheckFailed", SKEW, f" is blocked because:\n* {SKEW}", ("", SKEW)),
        ("MachineCreationFailed", "denied", "", ("", "denied")),
    ],
)
def test_a_preflight_hold_is_told_from_an_error(release, reason, message, blocked, expected):
    def read(scaling, machines):
        legacy = {"conditions": [condition("MachinesCreated", "False", reason, message)]}
        status = status_in(release, [scaling], legacy, replicas=machines)
        fact = DECODE.machine_set(scalable(kind="MachineSet", **status))
        return fact.preflight_hold, fact.creation_error

    scaling = condition("ScalingUp", "True", message=f"Scaling up from 1 to 2 replicas{blocked}")
    assert read(scaling, 1) == expected
    assert read(condition("ScalingUp", "False"), 2) == ("", "")


def test_an_owned_set_ignores_the_receipt_copied_from_its_deployment():
    receipts = {f"{OURS}group-receipt": "g", f"{OURS}set-receipt": "s"}
    standalone = scalable(kind="MachineSet", annotations=receipts)
    owned = scalable(
        kind="MachineSet", annotations=receipts, ownerReferences=owned_by("MachineDeployment")
    )

    assert DECODE.machine_set(standalone).receipt == ("g",)
    assert DECODE.machine_set(owned).receipt == ("s",)


def test_a_drain_rule_without_a_selector_matches_everything():
    pods = [{"namespaceSelector": {"matchLabels": {"team": "x"}}}]
    rule = document("MachineDrainRule", spec={"drain": {"behavior": "Skip"}, "pods": pods})

    [selector] = decode_drain_rule(json.dumps(rule).encode()).pods

    assert selector.own.matches({})
    assert selector.scope.matches({"team": "x"})
    assert not selector.scope.matches({"team": "y"})


@pytest.mark.parametrize(
    "noisy",
    [
        "failed at 2026-01-01T00:00:0{}Z",
        "no capacity, request id: 1c5e6a4{}-9d2b-4e7f-8a10-0123456789ab",
        "not ready for 4m1{}.5s",
        "not ready for more than {}m",
        "attempt {} failed",
        "{} of 9 completed",
        "cloning, {}0%",
        "read tcp 10.0.0.1:5000{}->10.0.0.2:443",
    ],
)
def test_a_message_stays_the_same_while_its_cause_does(noisy):
    assert stable_message(noisy.format(1)) == stable_message(noisy.format(2))


def test_a_message_keeps_its_names_and_numbers_but_not_any_length():
    message = "m5.2xlarge for pod shop/web-25s needs 500m cpu, quota 32 in us-east-1a"

    assert stable_message(message) == message
    assert len(stable_message("word " * 10_000)) == 500
