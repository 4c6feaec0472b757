"""Extended resources that are backed by DRA.

A Node does not list them. The scheduler takes them from the node's ResourceSlices instead, unless
a device plug-in offers the same resource there.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace

from controller.model.facts.devices import DeviceClass, DeviceSlice
from controller.model.facts.nodes import Node


def with_devices(
    node: Node, slices: Collection[DeviceSlice], classes: Iterable[DeviceClass]
) -> Node:
    newest: dict[tuple[str, str], int] = {}
    for each in slices:
        pool = each.driver, each.pool
        newest[pool] = max(each.generation, newest.get(pool, 0))
    current = [each for each in slices if each.generation == newest[each.driver, each.pool]]
    offered: dict[str, int] = {}
    for found in sorted(classes, key=lambda each: each.key) if current else ():
        if count := _count(found, current):
            offered |= {name: count for name in found.resources if not node.allocatable.get(name)}
    if not offered:
        return node
    capacity, allocatable = {**node.capacity, **offered}, {**node.allocatable, **offered}
    return replace(node, capacity=capacity, allocatable=allocatable)


def _count(found: DeviceClass, slices: Iterable[DeviceSlice]) -> int:
    # By convention a driver's main class has the driver's name.
    driver = found.driver or found.key
    devices = (device for each in slices if each.driver == driver for device in each.devices)
    return sum(found.attributes.items() <= device.items() for device in devices)
