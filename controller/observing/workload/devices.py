"""DeviceClasses and ResourceSlices."""

import re
from sys import intern

from msgspec import field

from controller.model.facts.devices import DeviceClass, DeviceSlice
from controller.observing.wire import ObjectMeta, RawJson, Wire, read

_IMPLICIT_RESOURCE = "deviceclass.resource.kubernetes.io/"
# Selectors are CEL. Drivers ship theirs as comparisons joined by &&, and those are what we read.
_TEXT = r"""\s*==\s*["']([^"']*)["']"""
_DRIVER = re.compile(rf"device\.driver{_TEXT}")
_ATTRIBUTE = re.compile(rf"""device\.attributes\[["']([^"']*)["']\]\.(\w+){_TEXT}""")


class _Cel(Wire, frozen=True):
    expression: str = ""


class _Selector(Wire, frozen=True):
    cel: _Cel = _Cel()


class _ClassSpec(Wire, frozen=True):
    selectors: tuple[_Selector, ...] = ()
    extended_resource_name: str = ""


class _Class(Wire, frozen=True):
    metadata: ObjectMeta
    spec: _ClassSpec = _ClassSpec()


class _Attribute(Wire, frozen=True):
    string: str | None = None


class _Device(Wire, frozen=True):
    attributes: dict[str, _Attribute] = field(default_factory=dict)


class _Pool(Wire, frozen=True):
    name: str = ""
    generation: int = 0


class _SliceSpec(Wire, frozen=True):
    driver: str = ""
    node_name: str = ""
    pool: _Pool = _Pool()
    devices: tuple[_Device, ...] = ()


class _Slice(Wire, frozen=True):
    metadata: ObjectMeta
    spec: _SliceSpec = _SliceSpec()


def decode_device_class(raw: RawJson) -> DeviceClass:
    found = read(raw, _Class)
    name, spec = found.metadata.name, found.spec
    expressions = [selector.cel.expression for selector in spec.selectors]
    # Only a term that must hold can narrow the class. Of "a && b || c", none has to.
    terms = [term.strip() for each in expressions if "||" not in each for term in each.split("&&")]
    drivers = (match[1] for match in map(_DRIVER.fullmatch, terms) if match)
    attributes = filter(None, map(_ATTRIBUTE.fullmatch, terms))
    return DeviceClass(
        key=name,
        resources=tuple(filter(None, (spec.extended_resource_name, _IMPLICIT_RESOURCE + name))),
        driver=next(drivers, ""),
        attributes={f"{match[1]}/{match[2]}": match[3] for match in attributes},
    )


def decode_slice(raw: RawJson) -> DeviceSlice | None:
    """None for devices that belong to no one node, since a new node brings none of those."""
    found = read(raw, _Slice)
    spec = found.spec
    if not spec.node_name:
        return None
    devices = tuple(
        {
            intern(name if "/" in name else f"{spec.driver}/{name}"): intern(value.string)
            for name, value in device.attributes.items()
            if value.string is not None
        }
        for device in spec.devices
    )
    pool = spec.pool
    return DeviceSlice(
        found.metadata.name, spec.node_name, spec.driver, pool.name, pool.generation, devices
    )
