"""Sorts the groups into found and skipped, and picks out what people got wrong."""

from collections.abc import Iterator

from controller.checking.report import Finding, FoundGroup, SkippedGroup
from controller.model.facts.groups import Group, InfraKind, Priorities, Unreadable
from controller.model.reason import Reason
from controller.model.reasons import discovery, groups
from controller.observing.priorities import CONFIG_MAP
from controller.planning import gates
from controller.planning.census import Census
from controller.planning.scale_up.expanders import priority_of
from controller.planning.templates import Template

# The other reasons are someone's choice, or pass by themselves.
_MISTAKEN_BLOCKERS = (
    discovery.InvertedBounds,
    discovery.MalformedAnnotation,
    discovery.ReplicasUnset,
    groups.ClusterMismatch,
    groups.ClusterMissing,
    groups.ClusterUnproven,
    groups.TopologyOwnsReplicas,
)


def found_groups(census: Census) -> Iterator[FoundGroup]:
    priorities = next(iter(census.view.all(Priorities).values()), None)
    for roster in census.node_groups:
        template = census.templates.of(roster)
        yield FoundGroup(
            roster.group,
            template if isinstance(template, Template) else None,
            gates.growth_blocker(census, roster.group),
            priority_of(roster.key, priorities),
        )


def skipped_groups(census: Census) -> Iterator[SkippedGroup]:
    for key, group in sorted(census.view.groups.items()):
        if reason := group.excluded or census.pairing.objection(group.cluster):
            yield SkippedGroup(key, reason)


def mistakes(census: Census) -> list[Finding]:
    found = [
        Finding.of(key, reason)
        for key, group in sorted(census.view.groups.items())
        if _concerns_us(census, group)
        for reason in _faults_of(census, group)
    ]
    if not census.node_groups:
        remedy = (
            "Give a MachineDeployment, MachineSet or MachinePool the min-size and max-size "
            "annotations, and check --node-group-auto-discovery."
        )
        found.append(Finding("NoNodeGroups", "management cluster", "it has no node group", remedy))
    # A bad bound is both a mistake and a blocker, and many shapes have one workload.
    return [*dict.fromkeys([*found, *_in_priorities(census), *_in_other_objects(census)])]


def _concerns_us(census: Census, group: Group) -> bool:
    is_selected = not isinstance(group.excluded, discovery.NotSelected)
    return is_selected and census.pairing.cluster in (None, group.cluster)


def _faults_of(census: Census, group: Group) -> Iterator[Reason]:
    assessment = gates.assessment_of(census, group)
    if isinstance(assessment.blocker, _MISTAKEN_BLOCKERS):
        yield assessment.blocker
    yield from assessment.warnings
    # Asked apart, since an earlier blocker such as a pause would hide it.
    roster = None if group.excluded else census.rosters.get(group.key)
    if roster and isinstance(template := census.templates.of(roster), Reason):
        yield template


def _in_priorities(census: Census) -> Iterator[Finding]:
    if "priority" not in census.settings.expander:
        return
    key = f"{census.settings.namespace}/{CONFIG_MAP}"
    priorities, subject = census.view.all(Priorities).get(key), f"ConfigMap/{key}"
    if priorities is None:
        remedy = "Create it, or take priority out of --expander."
        yield Finding("PrioritiesMissing", subject, "it does not exist", remedy)
    elif priorities.problem:
        yield Finding.of(subject, priorities.problem)
    elif census.node_groups and all(
        priority_of(roster.key, priorities) is None for roster in census.node_groups
    ):
        remedy = f"Write patterns that match ids such as {census.node_groups[0].key}."
        yield Finding("PrioritiesMatchNothing", subject, "no pattern matches any group", remedy)


def _in_other_objects(census: Census) -> Iterator[Finding]:
    view = census.view
    for key, unreadable in sorted(view.all(Unreadable).items()):
        yield Finding("Unreadable", key, f"it is ignored: {unreadable.problem}")
    for key, kind in sorted(view.all(InfraKind).items()):
        if kind.error:
            yield Finding("TemplatesUnread", key, kind.error)
    for _, shape in sorted(view.shapes.items()):
        pods = view.pods_by_shape[shape.key]
        for mistake in shape.mistakes if pods else ():
            yield Finding("MalformedPodAnnotation", shape.workload or f"pod/{min(pods)}", mistake)
