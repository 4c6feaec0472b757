"""The benchmarks still run. Their figures mean nothing at this size, and are not looked at."""

import asyncio
import gzip
import re
from collections import Counter

import pytest

from tests.benchmarks import __main__ as benchmarks
from tests.benchmarks import accounts, crowds, log, month, process
from tests.benchmarks.bill import days, traces
from tests.benchmarks.bill.bound import bound
from tests.benchmarks.bill.catalog import GENERAL, WITH_GPUS
from tests.benchmarks.bill.traces import Size


def figures(output, title):
    return re.search(rf"^  {title}.*?  +(\S.*)$", output, re.MULTILINE)[1].split()


def test_every_benchmark_can_be_imported():
    assert {"contest", "questions"} < benchmarks.BENCHMARKS.keys()


def test_crowds_are_measured(capsys):
    crowds.run(20, 2)
    assert figures(capsys.readouterr().out, "Each later pass")


def test_the_process_logs_what_the_stand_in_offers(tmp_path, capsys):
    process.run_churn(100, tmp_path, seconds=0.2)
    offered, logged = map(int, figures(capsys.readouterr().out, "Changes offered"))
    assert 0 < offered <= logged


def test_nodes_come_and_go_in_the_simulated_days(tmp_path, capsys):
    month.run(tmp_path, days=1, hours=1)
    _, added, removed, _ = figures(capsys.readouterr().out, "Day 1")
    assert added == removed != "0"


def test_the_made_up_day_can_be_billed(tmp_path, ask):
    asyncio.run(accounts.write(tmp_path / "log.db", nodes=100))
    assert ask("cost", "-ojson", store=tmp_path / "log.db").json["total"]["node_hours"] == 2320


def test_the_store_is_measured(tmp_path, capsys):
    log.run(tmp_path, events=2000)
    assert figures(capsys.readouterr().out, "Verify")


@pytest.mark.parametrize(
    ("size", "types", "dollars"),
    [
        (Size(2000, 1024), GENERAL, 0.17 / 2),
        (Size(1000, 64 * 1024), GENERAL, 0.504),
        (Size(16_000, 48 * 1024), GENERAL, 0.34 + 0.384),
        (Size(1000, 1024, 2), WITH_GPUS, 2 * 1.006),
        (Size(36_000, 80 * 1024, 1), WITH_GPUS, 1.006 + 1.36),
    ],
)
def test_the_bound_is_the_cheapest_fractional_mix(size, types, dollars):
    assert bound({size: 3}, types) == pytest.approx(3 * dollars)


def test_the_stages_are_the_peaks_and_troughs_of_one_sample(tmp_path):
    start = traces.AZURE_START_SECONDS
    rows = [
        "created,batch,cores,memory_gb,lifetime_min,lifetime_max",
        f"{start},7,1,1.75,0,{5 * traces.WINDOW_SECONDS}",
        f"{start + 1000},127,8,14,900,900",
        f"{start},8,4,7,900,900",
    ]
    (tmp_path / traces.AZURE_FILE).write_bytes(gzip.compress("\n".join(rows).encode()))
    small, large = Size(500, 896), Size(4000, 7168)
    stages = traces.stages(traces.azure(tmp_path, 7))
    assert stages == [{small: 1, large: 1}, {small: 1}, {small: 1}, {}]


def test_a_machine_is_billed_for_as_long_as_it_exists(tmp_path, capsys):
    moments = [Counter({Size(3000, 1024): 1})] * 2 + [Counter()] * 2
    days.run("one pod", [], moments, GENERAL[:1], tmp_path)
    output = capsys.readouterr().out
    # An hour of work, and ten minutes of being unneeded.
    assert figures(output, "Cost,") == [f"{0.17 * 70 / 60:.2f}"]
    assert figures(output, "Evictions") == figures(output, "Pods left waiting") == ["0"]
