"""Decides again from a log, and compares."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import zip_longest

from controller.audit import states
from controller.audit.passes import FoldStep, plan_again, steps
from controller.audit.what_if.comparison import Comparison, Difference
from controller.model.codec import to_json
from controller.model.event import Event
from controller.model.events.lifecycle import ControllerStarted, PassPlanned
from controller.model.settings import Settings
from controller.model.settings.scale_down import ConsolidationSettings
from controller.state.state import State
from controller.status.costs import Savings, savings_of
from store.reader import LogReader

WHAT_IS_WATCHED = (
    "node_group_auto_discovery",
    "any_namespace",
    "namespace",
    "capi_group",
    "price_config_map",
)
SEARCHED = tuple(ConsolidationSettings.model_fields)
"""Only the searches that decided something were logged, and others are too slow to make up."""
BEYOND_THE_PLANNER = (
    *WHAT_IS_WATCHED,
    *SEARCHED,
    "scan_interval",
    "kube_client_qps",
    "kube_client_burst",
    "max_graceful_termination_sec",
    "drain_priority_config",
    "max_pod_eviction_time",
    "cordon_node_before_terminating",
    "daemonset_eviction_for_empty_nodes",
    "daemonset_eviction_for_occupied_nodes",
    "node_delete_delay_after_taint",
    "node_deletion_delay_timeout",
)
"""These change what is watched, or how a decision is carried out. The log has fixed both."""


@dataclass(frozen=True, slots=True)
class Divergence:
    """The same build, settings and state led to another decision: a bug, or an altered log."""

    seq: int
    time: datetime
    recorded: Event | None
    replayed: Event | None


@dataclass(slots=True)
class Replay:
    span: states.SeqRange
    passes: int = 0
    decisions: int = 0
    divergence: Divergence | None = None
    """The first one, at which the replay stopped."""
    differences: list[Difference] = field(default_factory=list)
    """Caused by other flags or another build. Scale-ups and removals come first."""
    probes: int = 0
    """How often the planner was asked between recorded passes."""
    other_builds: list[str] = field(default_factory=list)
    changed_settings: dict[str, tuple[object, object]] = field(default_factory=dict)
    """By field: the value as recorded and as replayed."""
    savings: Savings | None = None
    """As last estimated in the log."""

    @property
    def unjudged(self) -> list[str]:
        """The changed settings whose effect cannot be told by deciding again."""
        return [name for name in self.changed_settings if name in BEYOND_THE_PLANNER]

    @property
    def is_identical(self) -> bool:
        return not (self.divergence or self.differences or self.unjudged)


def replay(
    log: LogReader,
    span: states.SeqRange | None = None,
    *,
    amend: Callable[[Settings], Settings] = lambda recorded: recorded,
    build: str | None = None,
    progress: states.Progress = states.no_progress,
) -> Replay:
    """Every pass must come out exactly as recorded, unless `amend` changes its settings, or the
    running `build` is given and is not the one that made it. Those passes are compared instead.
    """
    span = span or states.range_of(log)
    state, result = states.state_at(log, span.after, progress), Replay(span)
    comparison = Comparison(state, _duration(log, span))
    settings = _what_if_settings(state, amend, build, result) if state.ledger.build else None
    for step in steps(states.entries(log, span, progress)):
        restarts = isinstance(step.first.event, ControllerStarted)
        # Nothing could have been decided while the controller was down.
        if settings and not restarts:
            comparison.probe_until(step.first.time, settings)
            comparison.compare(step, settings)
        if marker := step.marker:
            result.passes += 1
            result.decisions += len(step.decisions)
            result.divergence = None if settings else _divergence(state, step, marker)
            if result.divergence:
                break
        for entry in step.entries:
            comparison.deadlines.fold(entry, settings)
            states.fold(state, entry)
        if restarts:
            settings = _what_if_settings(state, amend, build, result)
    result.differences, result.probes = comparison.differences, comparison.probes
    result.savings = savings_of(state)
    return result


def _what_if_settings(
    state: State, amend: Callable[[Settings], Settings], build: str | None, result: Replay
) -> Settings | None:
    """The settings to compare under, or None if this part of the log must replay exactly."""
    ledger, settings = state.ledger, amend(state.ledger.settings)
    old, new = (each.model_dump(mode="json") for each in (ledger.settings, settings))
    changed = {name: (old[name], new[name]) for name in new if old[name] != new[name]}
    result.changed_settings |= changed
    is_other_build = build not in (None, ledger.build)
    if is_other_build and ledger.build not in result.other_builds:
        result.other_builds.append(ledger.build)
    return settings if changed or is_other_build else None


def _duration(log: LogReader, span: states.SeqRange) -> timedelta:
    first, last = log.get(span.after + 1), log.get(span.through)
    return last.time - first.time if first and last else timedelta(0)


def _divergence(state: State, step: FoldStep, marker: PassPlanned) -> Divergence | None:
    replayed = plan_again(state, state.ledger.settings, marker).decisions
    pairs = zip_longest((entry.event for entry in step.decisions), replayed)
    for seq, (old, new) in enumerate(pairs, step.first.seq + 1):
        if not _same(old, new):
            return Divergence(seq, step.first.time, old, new)
    return None


def _same(old: Event | None, new: Event | None) -> bool:
    if old is None or new is None or type(old) is not type(new):
        return False
    return old == new or to_json(old) == to_json(new)
