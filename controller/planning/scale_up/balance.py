"""Which groups are alike enough to share growth and shrinkage."""

from controller.model.facts.selectors import Amounts, Labels
from controller.model.names import HOSTNAME_LABEL
from controller.model.reasons.templates import FromDeclaration
from controller.model.settings import Settings
from controller.planning.templates.declared import TOLERATED_SHORTFALL, is_zone_label
from controller.planning.templates.template import Template

TRIVIAL_LABELS = frozenset(
    {
        HOSTNAME_LABEL,
        "topology.kubernetes.io/region",
        "failure-domain.beta.kubernetes.io/region",
        "beta.kubernetes.io/fluentd-ds-ready",
        "kops.k8s.io/instancegroup",
    }
)


def are_similar(one: Template, other: Template, settings: Settings) -> bool:
    labels = one.node.labels, other.node.labels
    if settings.balancing_label:
        return all(
            key in labels[0] and labels[0][key] == labels[1].get(key)
            for key in settings.balancing_label
        )
    ours, theirs = (_compared_labels(found, settings) for found in labels)
    declared = [isinstance(template.source, FromDeclaration) for template in (one, other)]
    if declared[0] == declared[1]:
        return ours == theirs and _same_resources(one, other, settings)
    # A declaration is incomplete: it is compared on what it says, with room for what is reserved.
    stated, real = (ours, theirs) if declared[0] else (theirs, ours)
    return stated.items() <= real.items() and _same_size(one.node.capacity, other.node.capacity)


def _compared_labels(labels: Labels, settings: Settings) -> dict[str, str]:
    return {
        key: value
        for key, value in labels.items()
        if key not in TRIVIAL_LABELS
        and key not in settings.balancing_ignore_label
        and not is_zone_label(key)
    }


def _same_resources(one: Template, other: Template, settings: Settings) -> bool:
    ours, theirs = one.node, other.node
    exact = {*ours.capacity, *theirs.capacity} - {"memory"}
    return (
        all(ours.capacity.get(name, 0) == theirs.capacity.get(name, 0) for name in exact)
        and _near(ours.capacity, theirs.capacity, "memory", settings.memory_difference_ratio)
        and _all_near(
            ours.allocatable, theirs.allocatable, settings.max_allocatable_difference_ratio
        )
        and _all_near(one.free, other.free, settings.max_free_difference_ratio)
    )


def _same_size(ours: Amounts, theirs: Amounts) -> bool:
    exact = ["cpu", *(name for name in (*ours, *theirs) if "/" in name)]
    return _near(ours, theirs, "memory", TOLERATED_SHORTFALL) and all(
        ours.get(name, 0) == theirs.get(name, 0) for name in exact
    )


def _all_near(ours: Amounts, theirs: Amounts, ratio: float) -> bool:
    return all(_near(ours, theirs, name, ratio) for name in {*ours, *theirs})


def _near(ours: Amounts, theirs: Amounts, name: str, ratio: float) -> bool:
    one, other = ours.get(name, 0), theirs.get(name, 0)
    return abs(one - other) <= ratio * max(abs(one), abs(other))
