"""The warning that goes with the template source `declared`."""

from collections.abc import Sequence

from controller.model.facts.groups import Group, InfraKind
from controller.model.prose import listed
from controller.model.settings import Settings
from controller.planning.snapshot.node_group import declared_capacity
from controller.state.view import View

_MOST_NAMED = 20


def awaits_template(group: Group, view: View) -> bool:
    """The group's infrastructure template may exist, but has not been listed yet."""
    kind = group.infrastructure.rpartition("/")[0]
    return bool(kind) and not group.excluded and kind not in view.all(InfraKind)


def declared_warning(groups: Sequence[Group], view: View, settings: Settings) -> str | None:
    declared = [
        group
        for group in sorted(groups, key=lambda group: group.key)
        if (group.options.template_source or settings.template_source) == "declared"
    ]
    if not declared:
        return None
    warning = (
        f"The template source is 'declared' for {_named(declared)}. No live node corrects such a "
        "template: reserved resources, labels, taints and static pods that are not declared are "
        "missed, so a new node may not fit the pod that it was added for."
    )
    if lacking := [group for group in declared if _declares_too_little(group, view)]:
        warning += f" Without a declared cpu and memory, {_named(lacking)} cannot grow."
    return warning


def _declares_too_little(group: Group, view: View) -> bool:
    capacity = declared_capacity(group, view)
    return not (capacity.get("cpu") and capacity.get("memory"))


def _named(groups: Sequence[Group]) -> str:
    return listed([group.key for group in groups], _MOST_NAMED)
