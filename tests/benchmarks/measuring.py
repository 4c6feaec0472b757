"""Clocks, memory and the printing of results."""

import os
import time
from pathlib import Path

MIB = 2**20


class Stopwatch:
    """Time on the clock, and time on the processor, which other load disturbs less."""

    def __init__(self):
        self.wall = self.cpu = 0.0

    def __enter__(self):
        self._began = time.perf_counter(), time.process_time()
        return self

    def __exit__(self, *exception):
        self.wall += time.perf_counter() - self._began[0]
        self.cpu += time.process_time() - self._began[1]


def resident_mib(pid="self", *, peak=False) -> float:
    wanted = "VmHWM:" if peak else "VmRSS:"
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(wanted)) / 1024


def cpu_seconds(pid) -> float:
    """Of all the threads of another process, to the nanosecond: see clock_getcpuclockid(3)."""
    return time.clock_gettime((~pid << 3) | 2)


def busy_seconds() -> float:
    """Of the whole machine."""
    user, nice, system = Path("/proc/stat").read_text().split()[1:4]
    return (int(user) + int(nice) + int(system)) / os.sysconf("SC_CLK_TCK")


def heading(text):
    print(f"\n{text}", flush=True)


def row(what, *cells):
    print(f"  {what:54}" + "".join(f"{cell:>16}" for cell in cells), flush=True)
