"""What the next node of a group would be like."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from controller.model.events.groups import ShapeLearned
from controller.model.facts.groups import Group
from controller.model.facts.selectors import Amounts, Labels, Taint
from controller.model.names import ACCELERATOR_LABEL, GPU_RESOURCES, HOSTNAME_LABEL
from controller.model.prose import listed
from controller.model.reason import Reason
from controller.model.settings import Settings
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.node_group import declared_capacity
from controller.planning.templates.declared import awaits_template, undeclared
from controller.planning.templates.learned import learn_shape
from controller.planning.templates.template import Template
from controller.state.state import State
from controller.state.view import View

_MOST_NAMED = 20


@dataclass(frozen=True, slots=True)
class NextNode:
    source: Reason
    allocatable: Amounts
    labels: Labels
    taints: tuple[Taint, ...]
    daemon_pods: int
    """The DaemonSet and static pods that it starts with."""
    daemon_requests: Amounts


def next_node(template: Template) -> NextNode:
    node, requests = template.node, Counter[str]()
    for pod in template.daemon_pods:
        requests.update(pod.requests)
    # The template's hostname is only a placeholder.
    labels = {key: value for key, value in node.labels.items() if key != HOSTNAME_LABEL}
    pods = len(template.daemon_pods)
    return NextNode(template.source, node.allocatable, labels, node.taints, pods, requests)


def are_templates_loading(view: View) -> bool:
    return any(awaits_template(group, view) for group in view.groups.values())


def shapes_to_learn(state: State, settings: Settings, now: datetime) -> list[ShapeLearned]:
    """What a controller would learn from the live nodes before it plans anything."""
    snapshot = ClusterSnapshot(state, settings, now)
    shapes = (learn_shape(group, state.view, snapshot.clock) for group in snapshot.node_groups)
    return [shape for shape in shapes if shape]


def gpu_of(state: State, key: str) -> tuple[str, str]:
    """The resource and model of a group's GPUs; both are empty if it has none."""
    group, learned = state.view.groups.get(key), state.ledger.growth.of(key).learned
    if learned and not (group and _is_declared(group, state.ledger.settings)):
        capacity, labels = learned.shape.capacity, learned.shape.labels
    elif group:
        capacity, labels = declared_capacity(group, state.view), group.declaration.labels
    else:
        return "", ""
    resource = next(filter(capacity.get, GPU_RESOURCES), "")
    return resource, labels.get(ACCELERATOR_LABEL, "") if resource else ""


def declared_warning(groups: Sequence[Group], view: View, settings: Settings) -> str | None:
    """What to know about those of the groups whose template source is `declared`."""
    in_order = sorted(groups, key=lambda group: group.key)
    declared = [group for group in in_order if _is_declared(group, settings)]
    if not declared:
        return None
    warning = (
        f"The template source is 'declared' for {_named(declared)}. No live node corrects such a "
        "template: reserved resources, labels, taints and static pods that are not declared are "
        "missed, so a new node may not fit the pod that it was added for."
    )
    if lacking := [group for group in declared if undeclared(group, view)]:
        warning += f" Without a declared cpu and memory, {_named(lacking)} cannot grow."
    return warning


def _is_declared(group: Group, settings: Settings) -> bool:
    return (group.options.template_source or settings.template_source) == "declared"


def _named(groups: Sequence[Group]) -> str:
    return listed([group.key for group in groups], _MOST_NAMED)
