"""All that is known about what earlier releases wrote. It is upgraded on read, never rewritten.

To change an event other than by adding a field with a default, raise its `version` and add to
EVENT_UPGRADES. To change the ledger in that way, raise LEDGER_FORMAT and add to LEDGER_UPGRADES.
"""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from controller.model.prose import listed
from controller.model.reason import Reason

Json = dict[str, Any]
Upgrade = Callable[[Json], Json]

LEDGER_FORMAT = 2


class NewerFormat(ValueError):
    pass


class WrongMachineWent(Reason):
    """Only release 0.1.0 gave this reason, and `history` shows it as it was logged."""

    chosen: tuple[str, ...]
    went: tuple[str, ...]

    def explain(self) -> str:
        return f"the pool's provider removed {listed(self.went)} in place of {listed(self.chosen)}"

    def remedy(self) -> str:
        return (
            "Use a provider that honours the delete-machine annotation. "
            "A change of the pool's template allows another try."
        )


def _gather_open_changes(ledger: Json) -> Json:
    """Format 1 kept a scale-up's write with its group, and removals apart from those."""
    growth, shrinkage = ledger["growth"], ledger.pop("removals")
    changes = []
    for record in growth["groups"].values():
        if resize := record.pop("resize"):
            start = {"id": resize["id"], "phase": "launching", "since": resize["decided"]}
            changes.append(start | {"launches": [resize | {"writing": True}]})
    for removal in shrinkage.pop("under_way").values():
        del removal["peers"]
        start = {"id": removal["id"], "phase": "removing", "since": removal["since"]}
        changes.append(start | {"removals": [removal]})
    for record in shrinkage["groups"].values():
        del record["wrong_machine"]
    growth["answers"] = growth.pop("verdicts")
    shrinkage["traces_cleared"] = shrinkage.pop("tidied")
    by_id = {change["id"]: change for change in sorted(changes, key=lambda each: each["id"])}
    ledger["changes"] = {"open": by_id, "cleanups": shrinkage.pop("chores")}
    return ledger | {"shrinkage": shrinkage}


EVENT_UPGRADES: Mapping[tuple[str, int], Upgrade] = {}
"""By type and old version: turns that version's JSON into the next version's."""

LEDGER_UPGRADES: Mapping[int, Upgrade] = {1: _gather_open_changes}
"""Likewise, by old format."""


def upgrade_event(type_name: str, version: int, body: bytes) -> bytes:
    """To the next version."""
    return _applied(EVENT_UPGRADES[type_name, version], body)


def upgrade_ledger(body: bytes) -> bytes:
    """To the present format. Format 1 did not state its number."""
    stated = re.match(rb'\s*\{"format":([0-9]{1,9}),', body)
    found = int(stated[1]) if stated else 1
    if found > LEDGER_FORMAT:
        raise NewerFormat(
            f"a checkpoint of format {found} is unknown to this release. "
            "Use the release that wrote the log, or a newer one."
        )
    for old in range(found, LEDGER_FORMAT):
        body = _applied(LEDGER_UPGRADES[old], body)
    return body


def _applied(upgrade: Upgrade, body: bytes) -> bytes:
    """Raises KeyError, ValueError or RecursionError: the body has not been validated yet."""
    try:
        return json.dumps(upgrade(json.loads(body))).encode()
    except (TypeError, AttributeError) as error:
        raise ValueError(str(error)) from None
