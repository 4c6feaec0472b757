"""What the controller said, in forms that are short to assert on."""

from controller.model.events.groups import GroupAssessed
from controller.model.events.scale_up import ScaleUpDeclined
from tests.world import name_of


def why_declined(autoscaler, workload=""):
    """The latest reason for which pods of a workload got no node."""
    return [
        declined.reason
        for declined in autoscaler.events(ScaleUpDeclined)
        if declined.pods[0].key.startswith(f"default/{workload}")
    ][-1]


def blockers_by_group(autoscaler, workload=""):
    """The same, for each group by name."""
    return {
        name_of(found.group): found.reason for found in why_declined(autoscaler, workload).groups
    }


def assessment(autoscaler, group):
    return [found for found in autoscaler.events(GroupAssessed) if name_of(found.group) == group][
        -1
    ]
