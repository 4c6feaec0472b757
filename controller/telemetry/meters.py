"""The metrics of one process, to which each of its controllers contributes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk import metrics as sdk
from opentelemetry.sdk.resources import Resource
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily

from controller.telemetry.catalog import METRICS, Kind, Metric

Reading = tuple[Metric, float, *tuple[str, ...]]
"""A gauge, its value, and the values of its labels in the catalog's order."""
Gauges = Callable[[], Iterable[Reading]]
_Update = Callable[[float, dict[str, str]], None]

# The SDK's default of 2,000 label sets counts those of groups that are long gone, too.
_MOST_SERIES = 100_000
_INSTRUMENTS: tuple[type, ...] = (
    sdk.Counter,
    sdk.UpDownCounter,
    sdk.Histogram,
)


class Meters:
    """It owns its provider and registry, so any number can live in one interpreter."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        reader = PrometheusMetricReader(
            disable_target_info=True,
            scope_info_enabled=False,
            registry=self.registry,
            cardinality_limits=dict.fromkeys(_INSTRUMENTS, _MOST_SERIES),
        )
        # Given no filter, the SDK takes one from the environment, and raises if that is misspelt.
        self._provider = sdk.MeterProvider(
            [reader], Resource.get_empty(), sdk.AlwaysOffExemplarFilter(), shutdown_on_exit=False
        )
        self._meter = self._provider.get_meter("capstan")
        self._watched: list[tuple[MetricScope, Gauges]] = []
        self.registry.register(self)
        self._updates: dict[str, _Update] = {}
        for metric in METRICS:
            self._create(metric)

    def scope(self, **constant_labels: str) -> "MetricScope":
        return MetricScope(self._updates, self._watched, constant_labels)

    def scrape(self) -> bytes:
        return generate_latest(self.registry)

    def collect(self) -> Iterable[GaugeMetricFamily]:
        """Gauges need no aggregation, and through the SDK a fleet's would cost twice as much."""
        families: dict[str, GaugeMetricFamily] = {}
        for scope, gauges in self._watched:
            for metric, value, *labels in gauges():
                if metric.name not in families:
                    families[metric.name] = GaugeMetricFamily(metric.name, metric.description)
                families[metric.name].add_sample(
                    metric.name, scope.attributes(metric, labels), value
                )
        return families.values()

    def _create(self, metric: Metric) -> None:
        name, text, meter = metric.name, metric.description, self._meter
        match metric.kind:
            case Kind.COUNTER:
                self._updates[name] = meter.create_counter(name, "", text).add
            case Kind.BARE_COUNTER:
                self._updates[name] = meter.create_up_down_counter(name, "", text).add
            case Kind.HISTOGRAM:
                self._updates[name] = meter.create_histogram(
                    name, "", text, explicit_bucket_boundaries_advisory=metric.buckets
                ).record


@dataclass(eq=False)
class MetricScope:
    """One controller's share of the metrics. Its constant labels go on every series."""

    updates: Mapping[str, _Update]
    watched: list[tuple["MetricScope", Gauges]]
    constant_labels: Mapping[str, str]

    def add(self, metric: Metric, value: float, *labels: str) -> None:
        """Adds to a counter, or puts a sample into a histogram."""
        self.updates[metric.name](value, self.attributes(metric, labels))

    @contextmanager
    def showing(self, gauges: Gauges) -> Iterator[None]:
        """Within the block, each scrape reads these gauges."""
        self.watched.append((self, gauges))
        try:
            yield
        finally:
            self.watched.remove((self, gauges))

    def attributes(self, metric: Metric, labels: Iterable[str]) -> dict[str, str]:
        return {**self.constant_labels, **dict(zip(metric.labels, labels, strict=True))}
