"""Devices that a DRA driver publishes, as far as pods can ask for them as extended resources."""

from dataclasses import dataclass, field

from controller.model.event import Fact
from controller.model.facts.selectors import Labels


@dataclass(frozen=True, slots=True)
class DeviceClass(Fact):
    """Keyed by name."""

    resources: tuple[str, ...]
    """The extended resources that stand for one of its devices."""
    driver: str
    """Empty if its selectors name none."""
    attributes: Labels = field(default_factory=dict)
    """What its selectors require of a device, where that is a plain comparison."""


@dataclass(frozen=True, slots=True)
class DeviceSlice(Fact):
    """A ResourceSlice of one node, keyed by name."""

    indexed_by = "node"
    node: str
    driver: str
    pool: str
    generation: int
    devices: tuple[Labels, ...] = ()
    """The text attributes of each."""
