import json
from dataclasses import is_dataclass
from datetime import UTC

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from controller.model.codec import EVENT_TYPES, UnreadableEvent, decode, encode
from controller.model.events.groups import GroupAssessed
from controller.model.facts.pods import Namespace, Pod
from controller.model.reason import Reason
from controller.model.reasons.limits import AtMaximum, ForGroup, Paused
from controller.model.upgrades import EVENT_UPGRADES

TIMES = st.datetimes(timezones=st.just(UTC))


def test_nested_reasons_keep_their_types():
    event = GroupAssessed("g", ForGroup("g", AtMaximum(3)), (Paused("cluster"),))
    assert decode("GroupAssessed", 1, encode(event)) == event


def test_a_gist_ignores_numbers_and_not_kinds():
    assert ForGroup("g", AtMaximum(3)).gist() == ForGroup("g", AtMaximum(4)).gist()
    assert ForGroup("g", AtMaximum(3)).gist() != ForGroup("g", Paused("cluster")).gist()


@pytest.mark.parametrize(
    ("type_name", "version", "body", "complaint"),
    [
        ("os.system", 1, b"{}", "unknown to this release"),
        ("Namespace", 2, b'{"key": "a"}', "unknown to this release"),
        ("Namespace", 0, b'{"key": "a"}', "malformed"),
        ("Namespace", 1, b'{"key": 1}', "key"),
        ("Namespace", 1, b'{"key": "a", "extra": 1}', "extra"),
        ("Namespace", 1, b"[" * 100_000, "malformed"),
        (
            "GroupAssessed",
            1,
            b'{"group": "g", "blocker": {"code": "Eval"}, "warnings": []}',
            "Eval",
        ),
    ],
    ids=["type", "newer", "older", "value", "field", "depth", "reason"],
)
def test_an_unreadable_event_is_named(type_name, version, body, complaint):
    with pytest.raises(UnreadableEvent, match=complaint):
        decode(type_name, version, body)


def test_an_old_version_is_upgraded_on_read(monkeypatch):
    monkeypatch.setattr(Namespace, "version", 2)
    monkeypatch.setitem(EVENT_UPGRADES, ("Namespace", 1), lambda old: {"key": old["name"]})
    assert decode("Namespace", 1, json.dumps({"name": "shop"}).encode()) == Namespace("shop")


def test_every_event_is_frozen():
    assert all(is_dataclass(t) and t.__dataclass_params__.frozen for t in EVENT_TYPES.values())


def test_two_reasons_cannot_share_a_code():
    with pytest.raises(TypeError, match="already defined"):

        class AtMaximum(Reason):
            pass


@given(
    st.builds(
        Pod,
        created=TIMES,
        deleting=st.none() | TIMES,
        protected_until=st.none() | TIMES,
        **dict.fromkeys(("node", "unschedulable", "gated", "own_labels", "claims", "ailment"), ...),
    )
)
def test_a_pod_is_encoded_as_any_other_fact_would_be(pod):
    assert encode(pod) == TypeAdapter(Pod).dump_json(pod, exclude_defaults=True)
    assert decode("Pod", Pod.version, encode(pod)) == pod
