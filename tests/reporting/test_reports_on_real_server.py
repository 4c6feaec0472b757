"""The real API server validates Events more strictly than ours does."""

import asyncio
from datetime import UTC, datetime

from controller.model.event import Entry
from controller.model.events.lifecycle import ViewSynced
from controller.model.facts.nodes import Node
from controller.model.settings import Settings
from controller.reporting.event_recorder import EventRecorder
from controller.reporting.notices import NODE_STAYS, Notice
from controller.reporting.status_config_map import StatusConfigMap
from controller.state.state import State
from controller.status.current import CurrentStatus
from controller.telemetry.meters import Meters
from tests.service import kubernetes_events, status_of
from tests.testbed.waiting import eventually

NOW = datetime(2026, 1, 1, tzinfo=UTC)


async def test_a_long_event_on_a_node_with_the_longest_name_is_taken_and_repeated(real_api):
    name, state = ".".join(["n" * 49] * 5) + ".abc", State()
    state.view.put(Node(name, "uid", NOW), 1)
    recorder = EventRecorder(
        real_api,
        real_api,
        state.view,
        group_ref={}.get,
        metrics=Meters().scope(),
        identity="pod_identity",
    )
    writing = asyncio.create_task(recorder.run())
    for decision in (7, 9):
        notice = Notice(NODE_STAYS, name, "ü" * 5000)
        recorder.record(notice, decision, NOW, status=None)
        await recorder.flushed()
    writing.cancel()

    [event] = await kubernetes_events(real_api, "ScaleDownFailed")
    assert (event["involvedObject"]["name"], event["count"]) == (name, 2)
    assert event["message"].endswith("ü (decision #9)")


async def test_the_status_map_is_created_and_then_changed(real_api):
    current = CurrentStatus(State(), Settings(), NOW)
    for expected in ("Initializing", "Running"):
        status = StatusConfigMap(real_api, Settings(), current, lambda: NOW)
        writing = asyncio.create_task(status.run())
        await eventually(lambda status=status: status.involved.uid, "the write")
        writing.cancel()
        assert (await status_of(real_api))["autoscalerStatus"] == expected
        current.notice([Entry(1, NOW, ViewSynced())])
