"""Demand, as a count of pods by size, from two public traces.

Azure Public Dataset V1: Cortez et al., "Resource Central", SOSP 2017, CC BY 4.0.
Alibaba cluster-trace-gpu-v2023 (openb): Weng et al., "Beware of Fragmentation", USENIX ATC 2023.
"""

import csv
import gzip
from collections import Counter
from typing import NamedTuple

AZURE_FILE = "azure_v1_vms.csv.gz"
OPENB_FILE = "openb_pod_list_default.csv.gz"
SAMPLES = 120
STEP_SECONDS = 1800
AZURE_START_SECONDS = 2_186_400
"""A day into the trace, which lacks the VMs that were created before its start."""
AZURE_HOURS = 112
OPENB_START_SECONDS = 10_100_000
"""The cluster is nearly empty before."""
WINDOW_SECONDS = 101_000
STAGES = (("Peak", max), ("Trough", min)) * 2


class Size(NamedTuple):
    cpu_millis: int
    memory_mib: int
    gpus: int = 0


class Life(NamedTuple):
    start_seconds: float
    end_seconds: float
    size: Size


def azure(folder, sample) -> list[Life]:
    """Each VM is a pod of half its size, which lives for the middle of its lifetime's bin."""
    return [
        Life(
            start := float(row["created"]),
            start + (float(row["lifetime_min"]) + float(row["lifetime_max"])) / 2,
            Size(int(row["cores"]) * 500, int(float(row["memory_gb"]) * 512)),
        )
        for row in _rows(folder / AZURE_FILE)
        if int(row["batch"]) % SAMPLES == sample
    ]


def openb(folder) -> list[Life]:
    """A pod that shared a GPU gets a whole one, as it would from the device plug-in."""
    return [
        Life(
            float(row["creation_time"]),
            float(row["deletion_time"]),
            Size(int(row["cpu_milli"]), int(row["memory_mib"]), int(row["num_gpu"])),
        )
        for row in _rows(folder / OPENB_FILE)
    ]


def moments(lives, start_seconds, seconds) -> list[Counter]:
    return [
        Counter(life.size for life in lives if life.start_seconds <= now < life.end_seconds)
        for now in range(start_seconds, start_seconds + seconds, STEP_SECONDS)
    ]


def stages(lives) -> list[Counter]:
    """The moments of most, least, most and least cores in four windows."""
    return [
        pick(moments(lives, AZURE_START_SECONDS + n * WINDOW_SECONDS, WINDOW_SECONDS), key=_cpu)
        for n, (_, pick) in enumerate(STAGES)
    ]


def _cpu(demand):
    return sum(size.cpu_millis * count for size, count in demand.items())


def _rows(path):
    with gzip.open(path, "rt") as file:
        yield from csv.DictReader(file)
