"""Quantiles of recent durations. OpenTelemetry has no summary, so they are shown as gauges."""

from collections import defaultdict, deque
from collections.abc import Iterator

from controller.telemetry import catalog
from controller.telemetry.meters import Reading

MOST_SAMPLES = 360
"""An hour's turns of a quiet loop."""


class RecentDurations:
    def __init__(self) -> None:
        self._samples = defaultdict[str, deque[float]](lambda: deque(maxlen=MOST_SAMPLES))

    def add(self, activity: str, seconds: float) -> None:
        self._samples[activity].append(seconds)

    def gauges(self) -> Iterator[Reading]:
        for activity, samples in self._samples.items():
            ordered = sorted(samples)
            for quantile in (0.5, 0.9, 0.99):
                seconds = ordered[int(quantile * len(ordered))]
                yield catalog.FUNCTION_QUANTILES, seconds, activity, str(quantile)
