"""The changes that a question is about, and how each is made to a world."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from controller.model.facts.groups import Group, InfraKind
from controller.model.facts.pods import Pod, Shape
from controller.model.money import figure
from controller.model.names import ZONE_LABEL
from controller.model.prose import counted, did_you_mean, listed
from controller.model.reasons.discovery import InvertedBounds, NoBounds, ZeroMaximum
from controller.planning.templates.declared import awaits_template
from controller.simulation.forecast.applying import Applier
from controller.simulation.forecast.errors import BadQuestion
from controller.simulation.forecast.files import Manifest
from controller.simulation.forecast.machines import Machines
from controller.simulation.forecast.workloads import MOST_PODS, Workload, pods_of
from controller.simulation.forecast.world import World


class Scaling(NamedTuple):
    replicas: int
    is_relative: bool
    last_seen: tuple[Pod, Shape] | None
    """From the log, for a workload that has no pod now."""


@dataclass(slots=True)
class Question:
    manifests: list[Manifest] = field(default_factory=list)
    namespace: str = "default"
    rolls: bool = False
    scalings: dict[str, Scaling] = field(default_factory=dict)
    """By workload."""
    lost_nodes: list[str] = field(default_factory=list)
    lost_zones: list[str] = field(default_factory=list)
    minimums: dict[str, int] = field(default_factory=dict)
    maximums: dict[str, int] = field(default_factory=dict)
    prices: dict[str, float] = field(default_factory=dict)
    """Like the bounds, by the group's key."""


class Premises:
    """A question, made true in a world."""

    def __init__(self, question: Question, world: World, machines: Machines) -> None:
        self._world = world
        applier = Applier(world, question.manifests, rolls=question.rolls)
        applier.apply(question.namespace)
        self.said, self.assumptions = applier.said, applier.assumptions
        self.workloads, self.applied = applier.workloads, applier.applied
        for subject, scaling in question.scalings.items():
            self._scale(subject, scaling)
        if (total := sum(each.unmade for each in self.workloads.values())) > MOST_PODS:
            raise BadQuestion(f"that makes {total:,} pods. Ask about {MOST_PODS:,} at most.")
        for key in sorted({*question.minimums, *question.maximums, *question.prices}):
            self._change_group(key, question)
        self._forgo_unread_templates()
        self._lose(question, machines)
        for workload in self.workloads.values():
            workload.begin(world)

    def _scale(self, subject: str, scaling: Scaling) -> None:
        view = self._world.view
        if subject.startswith("daemonset/"):
            raise BadQuestion(f"{subject} has a pod for each node, so it cannot be scaled.")
        if subject not in self.workloads:
            pods = pods_of(view, subject)
            model = (pods[-1], view.shapes[pods[-1].shape]) if pods else scaling.last_seen
            if model is None:
                raise BadQuestion(f"the log has no pod of {subject} to copy. Give it with -f.")
            workload = Workload(*model, len(pods), [pod.key for pod in pods])
            workload.in_order = subject.startswith("statefulset/")
            if workload.in_order:
                self.assumptions.append(f"{subject} starts its pods one after another.")
            self.workloads[subject] = workload
        workload = self.workloads[subject]
        before = workload.replicas
        workload.replicas = max(scaling.replicas + (before if scaling.is_relative else 0), 0)
        self.said.append(f"{subject} goes from {before} to {counted(workload.replicas, 'pod')}")

    def _change_group(self, key: str, question: Question) -> None:
        if (group := self._world.view.groups.get(key)) is None:
            raise BadQuestion(f"{key} did not exist at that time. Choose another --at.")
        if key in question.prices:
            group = replace(group, price=question.prices[key])
            self.said.append(f"a node of {key} costs {figure(question.prices[key])} an hour")
        if key in question.minimums or key in question.maximums:
            group = self._with_bounds(group, question)
        self._world.emit(group)

    def _with_bounds(self, group: Group, question: Question) -> Group:
        key = group.key
        least = question.minimums.get(key, group.minimum)
        most = question.maximums.get(key, group.maximum)
        if least > most:
            raise BadQuestion(f"{key} would have {least} to {most} nodes. Raise --max-size.")
        excluded = group.excluded
        if not most:
            excluded = ZeroMaximum("--max-size")
        elif isinstance(excluded, NoBounds | ZeroMaximum | InvertedBounds):
            excluded = None
        said = f"{key} may have {least} to {counted(most, 'node')}"
        if excluded:
            said += f", and is not scaled, because {excluded.explain()}"
        elif (
            least > group.replicas
            and not self._world.state.ledger.settings.enforce_node_group_min_size
        ):
            said += ", but is not raised to its minimum without --enforce-node-group-min-size"
        self.said.append(said)
        return replace(group, minimum=least, maximum=most, excluded=excluded)

    def _forgo_unread_templates(self) -> None:
        """No group grows while one waits for its template, and here no watch will bring that."""
        view = self._world.view
        if unread := [each for each in view.groups.values() if awaits_template(each, view)]:
            self._world.emit(*(InfraKind(each.infrastructure_kind) for each in unread))
            self.assumptions.append(
                f"The infrastructure template of {listed(sorted(each.key for each in unread))} "
                "declares nothing. Capstan had not read it."
            )

    def _lose(self, question: Question, machines: Machines) -> None:
        nodes, lost = self._world.view.nodes, dict.fromkeys(question.lost_nodes)
        for name in lost:
            if name not in nodes:
                remedy = did_you_mean(name, nodes) or "Check the name and --at."
                raise BadQuestion(f"there is no node {name} at that time. {remedy}")
            self.said.append(f"node {name} is lost")
        zones = {name: node.labels.get(ZONE_LABEL) for name, node in nodes.items()}
        known = sorted({zone for zone in zones.values() if zone})
        for zone in question.lost_zones:
            if zone not in known:
                remedy = f"Choose from {listed(known, 6)}." if known else f"None has {ZONE_LABEL}."
                raise BadQuestion(f"no node is in zone {zone}. {remedy}")
            names = [name for name in nodes if zones[name] == zone]
            lost |= dict.fromkeys(names)
            self.said.append(f"zone {zone} is lost for good, with {counted(len(names), 'node')}")
        machines.dead_zones.update(question.lost_zones)
        machines.lose([*lost])
