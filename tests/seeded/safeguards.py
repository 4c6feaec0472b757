"""Ways to disable one safeguard of the controller, to show that the checker notices."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest.mock import patch

from controller.acting.cleanup.releasing import Release
from controller.acting.context import Context
from controller.acting.removal import lowering, reading
from controller.acting.removal.protocol import STEPS
from controller.kube import reflector
from controller.model.events.removal import Step
from controller.observing.observer import Observer
from controller.planning.demand import requests
from controller.planning.disruption import consolidate
from controller.planning.disruption.budgets import Budgets
from controller.planning.disruption.consolidation import holds
from controller.planning.limits import floor, totals
from controller.planning.scale_up import order
from controller.planning.scale_up.supply import Supply


def _nothing(*arguments, **options):
    return None


async def _skip(*arguments, **options):
    return None


async def _lower_without_receipt(run, live, key, tokens, replicas):
    return await live.amend(run.context.management, {}, replicas)


async def _version_zero(self):
    return 0


def _patches():
    unawaited = replace(STEPS[Step.ACKNOWLEDGE], action=_skip)
    return {
        "dedup": [patch.object(Supply, "_add", _nothing)],
        "acknowledgement": [patch.dict(STEPS, {Step.ACKNOWLEDGE: unawaited})],
        "floor": [patch.object(module, "floor_breach", _nothing) for module in (floor, reading)],
        "receipt": [patch.object(lowering, "_lower", _lower_without_receipt)],
        "lease": [patch.object(Context, "_permit_upkeep", _nothing)],
        "release": [patch.object(Release, "attempt", _skip)],
        "coming": [patch.object(holds, "_unplanned", _nothing)],
        "probe": [patch.object(consolidate, "with_caution", lambda market, change: change)],
        "window": [patch.object(holds, "_outside_windows", _nothing)],
        "evictions": [patch.object(Budgets, "evictions_blocker", _nothing)],
        "quota": [patch.object(totals, "charges", lambda quotas, node: {})],
        "waves": [patch.object(order, "wave_room", lambda group, wanted: wanted)],
        "catch-up": [patch.object(reflector._Reflector, "_newest_version", _version_zero)],
        "takeover": [patch.object(Observer, "_distrust", _nothing)],
        "waking": [
            patch.object(Observer, "is_resting", False),
            patch.object(Observer, "wake", _nothing),
        ],
        "booking": [patch.object(requests, "provisioned_at", lambda _, request: request.created)],
    }


SAFEGUARDS = tuple(_patches())


@contextmanager
def without(safeguard):
    with ExitStack() as stack:
        for each in _patches()[safeguard] if safeguard else ():
            stack.enter_context(each)
        yield
