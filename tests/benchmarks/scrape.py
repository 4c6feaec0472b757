"""What a scrape of the metrics costs: `python -m tests.benchmarks.scrape [NODES]`."""

import gc
import sys
from time import process_time

from controller.model.event import Entry
from controller.model.events.lifecycle import ViewSynced
from controller.telemetry.gauges import state_gauges
from controller.telemetry.holds import Holds
from controller.telemetry.meters import Meters
from controller.telemetry.overview import Survey
from tests.benchmarks.scale_down import build, scan


def main(size: int) -> None:
    sketch = build(size, {"cpu": 100}, {})
    gc.collect()
    gc.freeze()
    baseline = sum(scan(sketch))
    state, settings, now = sketch.state, sketch.settings, sketch.now
    meters, survey, holds = Meters(), Survey(state, settings, now), Holds(state, now)
    survey.notice([Entry(0, now, ViewSynced())])
    with meters.panel().showing(lambda: state_gauges(state, settings, survey, holds, now)):
        for title in ("after a change to a node", "after none"):
            started = process_time()
            meters.scrape()
            took = process_time() - started
            print(f"{title:25} {1000 * took:5.1f} ms ({took / baseline:.2f}x a scan of the nodes)")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5000)
