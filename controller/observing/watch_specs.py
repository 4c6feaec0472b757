"""What is watched, where, and how its objects become facts."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial

import msgspec

from controller.kube.api import Resource
from controller.kube.resources import CONFIG_MAPS, EVENTS
from controller.model.event import Fact
from controller.model.facts.groups import Cluster, Group, InfraTemplate, Priorities, Unreadable
from controller.model.facts.machines import DrainRule, Machine, MachineSet, Refusal
from controller.model.settings import Settings
from controller.observing.annotations.parsing import AnnotationKeys
from controller.observing.change_queue import Facts, Home
from controller.observing.discovery import Discovery
from controller.observing.kinds import WORKLOAD_KINDS, WorkloadKind
from controller.observing.management import gcp
from controller.observing.management.clusters import cluster_fact
from controller.observing.management.drain_rules import drain_rule_fact
from controller.observing.management.groups import group_fact
from controller.observing.management.machines import machine_fact
from controller.observing.management.objects import read_machine, read_scalable
from controller.observing.management.sets import set_fact
from controller.observing.management.templates import template_fact
from controller.observing.workload.nodes import decode_node
from controller.observing.workload.priorities import CONFIG_MAP, priorities_fact

_KNOWN_VERSIONS = ("v1beta2", "v1beta1")

Decoder = Callable[[msgspec.Raw], Facts]


class Need(Enum):
    REQUIRED = auto()
    OPTIONAL = auto()
    """Like a required one while we may read it. Otherwise we do without."""
    TEMPLATES = auto()
    """Its errors concern only the groups that use it."""


@dataclass(frozen=True, slots=True)
class WatchSpec:
    """One kind, in one namespace or in all."""

    kind: str
    cluster: str
    """For messages: workload or management."""
    need: Need
    locate: Callable[[], Awaitable[Resource]]
    homes: tuple[Home, ...]
    decode: Decoder
    """Its first fact belongs in the first home."""
    namespace: str | None = None
    field_selector: str = ""
    salvage: Callable[[bytes], Fact] | None = None
    """Reads what is left of an object that `decode` refuses, once its bad fields are left out."""
    preferred_namespace: str | None = None
    """Only one object is wanted, and from here if possible. Also where to look if the whole cluster
    may not be read."""

    @property
    def name(self) -> str:
        return f"{self.kind}/{self.namespace}" if self.namespace else self.kind

    @property
    def unreadable(self) -> Home:
        return Home(Unreadable, f"{self.kind}/")


def workload_specs(settings: Settings) -> Iterator[WatchSpec]:
    for row in WORKLOAD_KINDS:
        if row.decode is decode_node:
            row = replace(row, decode=partial(decode_node, capi_group=settings.capi_group))
        yield WatchSpec(
            kind=row.resource.kind,
            cluster="workload",
            need=Need.OPTIONAL if row.optional else Need.REQUIRED,
            locate=partial(_built_in, row.resource),
            homes=(Home(row.fact, row.key_prefix),),
            decode=partial(_workload_facts, row),
        )
    if "priority" in settings.expander:
        yield WatchSpec(
            kind=CONFIG_MAPS.kind,
            cluster="workload",
            need=Need.REQUIRED,
            locate=partial(_built_in, CONFIG_MAPS),
            homes=(Home(Priorities),),
            decode=lambda raw: (priorities_fact(raw),),
            namespace=None if settings.any_namespace else settings.namespace,
            field_selector=f"metadata.name={CONFIG_MAP}",
            preferred_namespace=settings.namespace,
        )


async def _built_in(resource: Resource) -> Resource:
    return resource


def _workload_facts(row: WorkloadKind, raw: msgspec.Raw) -> Facts:
    decoded = row.decode(raw)
    if decoded is None:
        return ()
    return decoded if isinstance(decoded, tuple) else (decoded,)


def cluster_api_specs(discovery: Discovery, settings: Settings) -> Iterator[WatchSpec]:
    names, selectors = AnnotationKeys(settings.capi_group), settings.node_group_auto_discovery
    versions = (settings.capi_version,) if settings.capi_version else _KNOWN_VERSIONS

    def group(raw: msgspec.Raw) -> Facts:
        return (group_fact(read_scalable(raw), names, selectors),)

    def machine_set(raw: msgspec.Raw) -> Facts:
        source = read_scalable(raw)
        fact = set_fact(source, names)
        return (fact, group_fact(source, names, selectors)) if fact.group == fact.key else (fact,)

    def machine(raw: msgspec.Raw) -> Facts:
        return (machine_fact(read_machine(raw), names),)

    set_homes = (Home(MachineSet, "MachineSet/"), Home(Group, "MachineSet/"))
    rows: tuple[tuple[str, Need, tuple[Home, ...], Decoder], ...] = (
        ("Cluster", Need.REQUIRED, (Home(Cluster),), lambda raw: (cluster_fact(raw, names),)),
        ("MachineDeployment", Need.REQUIRED, (Home(Group, "MachineDeployment/"),), group),
        ("MachineSet", Need.REQUIRED, set_homes, machine_set),
        ("Machine", Need.REQUIRED, (Home(Machine),), machine),
        ("MachinePool", Need.OPTIONAL, (Home(Group, "MachinePool/"),), group),
        (
            "MachineDrainRule",
            Need.OPTIONAL,
            (Home(DrainRule),),
            lambda raw: (drain_rule_fact(raw),),
        ),
    )
    salvages: dict[str, Callable[[bytes], Fact]] = {
        "Machine": lambda raw: machine_fact(read_machine(raw), names),
        "MachineSet": lambda raw: set_fact(read_scalable(raw), names),
    }
    for namespace in watched_namespaces(settings):
        for kind, need, homes, decoder in rows:
            locate = partial(discovery.locate, kind, versions)
            yield WatchSpec(
                kind,
                "management",
                need,
                locate,
                homes,
                decoder,
                namespace,
                salvage=salvages.get(kind),
            )


def watched_namespaces(settings: Settings) -> list[str | None]:
    """Where Cluster API's objects are watched. None stands for everywhere."""
    named = {selector.namespace for selector in settings.node_group_auto_discovery}
    return [None] if not named or None in named else sorted(named, key=str)


def template_spec(discovery: Discovery, kind: str, namespace: str) -> WatchSpec:
    """`kind` is written `Kind.group`."""
    return WatchSpec(
        kind=kind,
        cluster="management",
        need=Need.TEMPLATES,
        locate=partial(discovery.locate, kind.partition(".")[0]),
        homes=(Home(InfraTemplate, f"{kind}/"),),
        decode=lambda raw: (template_fact(raw, kind),),
        namespace=namespace,
    )


def gcp_event_spec(namespace: str) -> WatchSpec:
    return WatchSpec(
        kind=EVENTS.kind,
        cluster="management",
        need=Need.OPTIONAL,
        locate=partial(_built_in, EVENTS),
        homes=(Home(Refusal),),
        decode=gcp.refusal_facts,
        namespace=namespace,
        field_selector=gcp.WARNINGS,
    )
