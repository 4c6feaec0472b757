from dataclasses import replace
from datetime import UTC, datetime

import pytest

from controller.model.facts.groups import Group
from controller.model.facts.machines import Machine
from controller.model.reasons.limits import (
    BelowFloor,
    ProviderWouldChoose,
    RolloutWouldSpendSlack,
    WouldUndercutMinimum,
)
from controller.planning.limits.floor import floor_breach

BROKEN = Machine("default/m", "uid", "default/demo", datetime(2026, 1, 1, tzinfo=UTC))
KINDS = {
    "A": replace(BROKEN, available=True),
    "u": replace(BROKEN, updating=True),
    "n": replace(BROKEN, owner="new"),
    "N": replace(BROKEN, owner="new", available=True),
    "x": BROKEN,
}
POOL = {"key": "MachinePool/default/a", "provider_ids": ("a", "b", "c"), "honours_marks": True}


@pytest.mark.parametrize(
    ("replicas", "rolling", "staying", "going", "options", "breach"),
    [
        # A is available, u is updating in place, x is broken, and _ is an empty slot.
        # N and n are of the current set: one is available, and the other still boots.
        (4, False, "AAA", "A", {}, None),
        (3, False, "A", "x_", {}, None),
        (4, False, "AAA", "A", {"minimum": 4}, WouldUndercutMinimum(3, 4)),
        (3, False, "AAx", "_", {}, BelowFloor(2, 3)),
        (3, False, "AA", "_", POOL, ProviderWouldChoose()),
        (4, True, "AAAx", "A", {}, None),
        (4, True, "ANNn", "A", {}, None),
        (4, True, "NNNn", "A", {}, BelowFloor(3, 4)),
        (1, True, "n", "A", {}, BelowFloor(0, 1)),
        (3, True, "AAA", "x", {}, BelowFloor(2, 3)),
        (3, True, "AAA", "A", {}, BelowFloor(2, 3)),
        (3, True, "AAu", "A", {}, BelowFloor(2, 3)),
        (5, True, "AAAAx", "x", {}, None),
        (4, True, "AAA", "A", {"max_unavailable": 1}, None),
        (4, True, "AAA", "u", {"max_unavailable": 1}, RolloutWouldSpendSlack(3, 1, 3)),
        (4, True, "AAA", "_", {"max_unavailable": 1}, RolloutWouldSpendSlack(3, 1, 3)),
        (4, True, "AAA", "x", {"max_unavailable": "25%"}, None),
        (5, True, "AAAA", "x", {"max_unavailable": "25%"}, RolloutWouldSpendSlack(4, 1, 4)),
        (
            4,
            True,
            "AAA",
            "x",
            {"max_unavailable": "25%", "max_surge": 0},
            RolloutWouldSpendSlack(3, 1, 3),
        ),
        (1, True, "", "x", {"max_unavailable": 1}, None),
    ],
)
def test_the_floor(replicas, rolling, staying, going, options, breach):
    group = Group("MachineDeployment/default/a", "uid", "default/demo", 1, replicas)
    found = floor_breach(
        replace(group, **options),
        replicas=replicas,
        rolling=rolling,
        current_set="new",
        staying=[KINDS[letter] for letter in staying],
        victims=[KINDS[letter] for letter in going if letter != "_"],
        vacancies=going.count("_"),
    )
    assert found == breach
