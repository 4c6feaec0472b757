"""The model beside watch events that were recorded from Cluster API's own controllers."""

import asyncio
import gzip
import json
import os
from itertools import groupby
from pathlib import Path

import pytest

from controller.simulation import names
from controller.simulation.documents import annotations_of, condition_of, controller_of, dig
from controller.simulation.kinds import MACHINE_SETS, MACHINES
from tests.simulation.removal_situations import GROUP, SITUATIONS, mark_and_decrement, prepare
from tests.simulator.cluster_api.names import (
    MOVE_ACKNOWLEDGED,
    MOVE_PENDING,
    MOVE_TO,
    PENDING_HOOKS,
    RECEIVE_FROM,
    UPDATE_IN_PROGRESS,
)

DATA = os.environ.get("CAPSTAN_TEST_CLUSTER_API_DATA")

pytestmark = [
    pytest.mark.virtual_time,
    pytest.mark.skipif(not DATA, reason="CAPSTAN_TEST_CLUSTER_API_DATA names no folder of traces"),
]

IN_PLACE_NOTES = (MOVE_PENDING, UPDATE_IN_PROGRESS, PENDING_HOOKS)
SET_NOTES = (MOVE_TO, RECEIVE_FROM, MOVE_ACKNOWLEDGED)
COUNTERS = ("replicas", "readyReplicas", "availableReplicas", "upToDateReplicas")
CONDITIONS = {
    "MachineDeployment": ("RollingOut", "ScalingUp", "ScalingDown", "Paused", "Deleting"),
    "MachineSet": ("ScalingUp", "ScalingDown", "Paused", "Deleting"),
    "Machine": ("Ready", "Available", "UpToDate", "Updating", "Paused", "Deleting"),
}


async def hook_delete_and_decrement(cluster, victim):
    """The writes that the recordings called exact were made with."""
    is_split = len(await cluster.machine_sets(GROUP)) > 1
    await cluster.pause(GROUP, paused=is_split)
    await cluster.hook(victim, "pre-terminate")
    await cluster.delete(MACHINES, victim)
    await asyncio.sleep(5)
    if is_split:
        owner = controller_of(await cluster.get(MACHINES, victim))["name"]
        replicas = (await cluster.get(MACHINE_SETS, owner))["spec"]["replicas"]
        await cluster.patch(MACHINE_SETS, owner, spec={"replicas": replicas - 1})
    await cluster.scale_group(GROUP, 3)
    await asyncio.sleep(5)
    await cluster.hook(victim, "pre-terminate", held=False)
    await cluster.pause(GROUP, paused=False)


def milestone(document):
    notes = annotations_of(document)
    if document["kind"] != "Machine":
        return (
            document["spec"]["replicas"],
            [key for key in SET_NOTES if key in notes],
            notes.get(names.DISABLE_CREATE),
            condition_of(document, "Paused").get("status") == "True",
        )
    deleting = condition_of(document, "Deleting").get("reason", "NotDeleting")
    return deleting, [key for key in IN_PLACE_NOTES if key in notes]


def final_state(document):
    conditions = [condition_of(document, kind) for kind in CONDITIONS[document["kind"]]]
    return {
        "phase": dig(document, "status.phase"),
        "revision": annotations_of(document).get(names.REVISION),
        "counters": [dig(document, f"status.{counter}") for counter in COUNTERS],
        "conditions": [(found.get("status"), found.get("reason")) for found in conditions],
    }


def lives(events):
    """What each object went through and how it ended, without names or times."""
    versions, gone = {}, set()
    for is_removal, document in events:
        if document["kind"] in CONDITIONS:
            versions.setdefault(document["metadata"]["uid"], []).append(document)
            gone |= {document["metadata"]["uid"]} if is_removal else set()
    found = [
        {
            "kind": documents[0]["kind"],
            "milestones": [state for state, _ in groupby(map(milestone, documents))],
            "end": "gone" if uid in gone else final_state(documents[-1]),
        }
        for uid, documents in versions.items()
    ]
    return sorted(found, key=repr)


@pytest.mark.parametrize(
    ("trace", "situation", "method"),
    [
        ("steady-exact", "steady", hook_delete_and_decrement),
        ("slow-drain-exact", "slow-drain-old", hook_delete_and_decrement),
        ("on-delete-exact", "on-delete-new", hook_delete_and_decrement),
        ("in-place-exact", "in-place-old", hook_delete_and_decrement),
        ("in-place-marked", "in-place-old", mark_and_decrement),
        ("stale-mark-marked", "leftover-mark", mark_and_decrement),
        ("stuck-rollout-marked", "stuck-rollout-new", mark_and_decrement),
    ],
)
async def test_every_object_lives_the_life_that_was_recorded(cluster, trace, situation, method):
    lines = gzip.decompress((Path(DATA) / "traces" / f"{trace}.jsonl.gz").read_bytes()).splitlines()
    recorded = [(event["type"] == "DELETED", event["object"]) for event in map(json.loads, lines)]

    trial = await prepare(cluster, SITUATIONS[situation])
    await method(cluster, trial.victim)
    await asyncio.sleep(600)

    history = cluster.management_server.history
    assert lives((not w.after, w.after or w.before) for w in history) == lives(recorded)
