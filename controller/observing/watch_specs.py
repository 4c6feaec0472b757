"""What to watch under given settings: each kind, where, and how its objects become facts."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from controller.kube.api import Resource
from controller.kube.resources import CONFIG_MAPS, EVENTS
from controller.model.event import Fact
from controller.model.facts.groups import Cluster, Group, InfraTemplate, Priorities, Unreadable
from controller.model.facts.machines import DrainRule, Machine, MachineSet, Refusal
from controller.model.facts.prices import Prices
from controller.model.names import PRIORITY_CONFIG_MAP
from controller.model.settings import Settings
from controller.observing.annotations.parsing import AnnotationKeys
from controller.observing.change_queue import Facts, KeySpace
from controller.observing.discovery import Discovery
from controller.observing.kinds import Decoder, kinds_for
from controller.observing.management import gcp
from controller.observing.management.clusters import decode_cluster
from controller.observing.management.drain_rules import decode_drain_rule
from controller.observing.management.groups import decode_group
from controller.observing.management.machines import decode_machine
from controller.observing.management.sets import decode_machine_set
from controller.observing.management.templates import decode_template
from controller.observing.wire import RawJson
from controller.observing.workload.prices import decode_prices
from controller.observing.workload.priorities import decode_priorities

_KNOWN_VERSIONS = ("v1beta2", "v1beta1")


class Dependency(Enum):
    """What it means for Capstan that a kind cannot be watched."""

    REQUIRED = auto()
    """The view is stale, so nothing is written."""
    OPTIONAL = auto()
    """The same, unless the kind is forbidden or not served. Then we do without it."""
    TEMPLATES = auto()
    """Only the groups that use this kind of infrastructure template are affected."""


@dataclass(frozen=True, slots=True)
class WatchSpec:
    """One kind, in one namespace or in all."""

    kind: str
    cluster: str
    """For messages: workload or management."""
    dependency: Dependency
    locate: Callable[[], Awaitable[Resource]]
    key_spaces: tuple[KeySpace, ...]
    decoder: Decoder
    """Its first fact belongs in the first key space."""
    namespace: str | None = None
    field_selector: str = ""
    partial_decoder: Callable[[bytes], Fact] | None = None
    """Tried on the readable fields of an object that `decoder` rejects."""
    preferred_namespace: str | None = None
    """Only one object is wanted, and from here if possible. Also where to look if the whole cluster
    may not be read."""

    @property
    def name(self) -> str:
        return f"{self.kind}/{self.namespace}" if self.namespace else self.kind

    @property
    def unreadable(self) -> KeySpace:
        return KeySpace(Unreadable, f"{self.kind}/")

    @property
    def options(self) -> object:
        """The settings on which its facts depend."""
        return self.decoder.keywords if isinstance(self.decoder, partial) else {}

    def decode(self, raw: RawJson) -> Facts:
        decoded = self.decoder(raw)
        if decoded is None:
            return ()
        return decoded if isinstance(decoded, tuple) else (decoded,)


def workload_specs(settings: Settings) -> Iterator[WatchSpec]:
    for row in kinds_for(settings):
        yield WatchSpec(
            kind=row.resource.kind,
            cluster="workload",
            dependency=Dependency.OPTIONAL if row.optional else Dependency.REQUIRED,
            locate=partial(_built_in, row.resource),
            key_spaces=(KeySpace(row.fact, row.key_prefix),),
            decoder=row.decode,
        )
    if "priority" in settings.expander:
        yield WatchSpec(
            kind=CONFIG_MAPS.kind,
            cluster="workload",
            dependency=Dependency.REQUIRED,
            locate=partial(_built_in, CONFIG_MAPS),
            key_spaces=(KeySpace(Priorities),),
            decoder=decode_priorities,
            namespace=None if settings.any_namespace else settings.namespace,
            field_selector=f"metadata.name={PRIORITY_CONFIG_MAP}",
            preferred_namespace=settings.namespace,
        )
    if settings.price_config_map:
        yield WatchSpec(
            kind="PriceConfigMap",
            cluster="workload",
            dependency=Dependency.OPTIONAL,
            locate=partial(_built_in, CONFIG_MAPS),
            key_spaces=(KeySpace(Prices),),
            decoder=decode_prices,
            namespace=settings.namespace,
            field_selector=f"metadata.name={settings.price_config_map}",
        )


def cluster_api_specs(discovery: Discovery, settings: Settings) -> Iterator[WatchSpec]:
    names, selectors = AnnotationKeys(settings.capi_group), settings.node_group_auto_discovery
    versions = (settings.capi_version,) if settings.capi_version else _KNOWN_VERSIONS
    machine = partial(decode_machine, names=names)
    machine_set = partial(decode_machine_set, names=names)

    def group(raw: RawJson) -> Group:
        return decode_group(raw, names, selectors)

    def set_and_group(raw: RawJson) -> Facts:
        fact = machine_set(raw)
        is_standalone = fact.group == fact.key
        return (fact, group(raw)) if is_standalone else (fact,)

    required, optional = Dependency.REQUIRED, Dependency.OPTIONAL
    rows: tuple[tuple[str, Dependency, tuple[type[Fact], ...], Decoder], ...] = (
        ("Cluster", required, (Cluster,), partial(decode_cluster, names=names)),
        ("MachineDeployment", required, (Group,), group),
        ("MachineSet", required, (MachineSet, Group), set_and_group),
        ("Machine", required, (Machine,), machine),
        ("MachinePool", optional, (Group,), group),
        ("MachineDrainRule", optional, (DrainRule,), decode_drain_rule),
    )
    partial_decoders: dict[str, Callable[[bytes], Fact]] = {
        "Machine": machine,
        "MachineSet": machine_set,
    }
    for namespace in watched_namespaces(settings):
        for kind, dependency, facts, decoder in rows:
            # Three kinds give Group facts, so their keys start with the kind.
            prefix = f"{kind}/" if Group in facts else ""
            yield WatchSpec(
                kind=kind,
                cluster="management",
                dependency=dependency,
                locate=partial(discovery.locate, kind, versions),
                key_spaces=tuple(KeySpace(fact, prefix) for fact in facts),
                decoder=decoder,
                namespace=namespace,
                partial_decoder=partial_decoders.get(kind),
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
        dependency=Dependency.TEMPLATES,
        locate=partial(discovery.locate, kind.partition(".")[0]),
        key_spaces=(KeySpace(InfraTemplate, f"{kind}/"),),
        decoder=partial(decode_template, kind=kind),
        namespace=namespace,
    )


def gcp_event_spec(namespace: str) -> WatchSpec:
    return WatchSpec(
        kind=EVENTS.kind,
        cluster="management",
        dependency=Dependency.OPTIONAL,
        locate=partial(_built_in, EVENTS),
        key_spaces=(KeySpace(Refusal),),
        decoder=gcp.decode_event,
        namespace=namespace,
        field_selector=gcp.WARNINGS,
    )


async def _built_in(resource: Resource) -> Resource:
    return resource
