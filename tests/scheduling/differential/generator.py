"""Seeded random clusters, each with pods to probe it."""

from random import Random

from tests.scheduling.differential import placement_themes, storage_themes
from tests.scheduling.differential.draft import Draft

THEMES = (
    placement_themes.resources,
    placement_themes.request_arithmetic,
    placement_themes.node_selection,
    placement_themes.taints,
    placement_themes.host_ports,
    placement_themes.pod_affinity,
    placement_themes.pod_anti_affinity,
    placement_themes.topology_spread,
    storage_themes.inline_disks,
    storage_themes.attach_limits,
    storage_themes.bound_volumes,
    storage_themes.volume_zones,
    storage_themes.existing_volumes,
    storage_themes.provisioning,
    storage_themes.claim_states,
    # These have the most fields, so they lead twice.
    placement_themes.topology_spread,
    storage_themes.provisioning,
)


def generate(seed, number):
    """The themes take turns to lead, and others join in so that filters meet."""
    draft = Draft(f"c{number}", Random(f"{seed}/{number}"))
    for theme in dict.fromkeys(THEMES):
        if theme is THEMES[number % len(THEMES)] or draft.chance(0.06):
            theme(draft)
    return draft
