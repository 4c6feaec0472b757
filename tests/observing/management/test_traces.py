"""The decoders on what Cluster API's real controllers wrote."""

import gzip
import json
import os
from pathlib import Path

import pytest

from tests.observing.documents import DECODE
from tests.testbed.definitions import DATA_VARIABLE

DECODERS = {
    "MachineDeployment": DECODE.group,
    "MachineSet": DECODE.machine_set,
    "Machine": DECODE.machine,
}


@pytest.fixture(scope="module")
def traces():
    """For each trace, its objects with their facts."""
    if not (folder := os.environ.get(DATA_VARIABLE)):
        pytest.skip(f"{DATA_VARIABLE} is not set")
    found = {}
    for path in Path(folder, "traces").glob("*.jsonl.gz"):
        objects = [
            json.loads(line)["object"] for line in gzip.decompress(path.read_bytes()).splitlines()
        ]
        found[path.name] = [(o, DECODERS[o["kind"]](o)) for o in objects if o["kind"] in DECODERS]
    assert found
    return found


def of_kind(trace, kind):
    return [(live, fact) for live, fact in trace if live["kind"] == kind]


def test_a_deployment_shares_its_revision_with_its_current_set_alone(traces):
    for trace in traces.values():
        live, group = of_kind(trace, "MachineDeployment")[-1]
        ordinal = int(
            live["metadata"]["annotations"]["machinedeployment.clusters.x-k8s.io/revision"]
        )
        sets = {fact.key: fact for _, fact in of_kind(trace, "MachineSet")}.values()

        assert (group.excluded, group.mistakes) == (None, ())
        assert {fact.group for fact in sets} == {group.key}
        assert [fact.ordinal for fact in sets if fact.revision == group.revision] == [ordinal]


def test_machines_are_available_in_the_number_that_their_deployment_reports(traces):
    for trace in traces.values():
        ours, theirs, machines = set(), set(), {}
        for live, fact in trace:
            if live["kind"] == "Machine":
                machines[fact.key] = fact
            elif live["kind"] == "MachineDeployment":
                theirs.add(live.get("status", {}).get("availableReplicas", 0))
            ours.add(sum(machine.available for machine in machines.values()))

        assert max(ours) == max(theirs) > 0


def test_most_events_change_no_fact(traces):
    for trace in traces.values():
        latest, changes = {}, 0
        for _, fact in trace:
            changes += latest.get(fact.key) != fact
            latest[fact.key] = fact

        assert changes < len(trace) / 2


def test_an_update_in_place_shows_its_moves_and_acknowledgements(traces):
    trace = traces["in-place-exact.jsonl.gz"]
    machines = of_kind(trace, "Machine")
    statuses = [DECODE.reconcile_status(live) for live, _ in trace]

    assert any(fact.moves_machines for _, fact in of_kind(trace, "MachineSet"))
    assert any(
        fact.updating and DECODE.reconcile_status(live).move_pending for live, fact in machines
    )
    assert "WaitingForPreTerminateHook" in {fact.deletion_phase for _, fact in machines}
    assert any(status.paused_acknowledged for status in statuses)
    assert any(status.deletion_acknowledged for status in statuses)
