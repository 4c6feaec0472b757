"""The benchmarks still run. Their figures mean nothing at this size, and are not looked at."""

import re

from tests.benchmarks import __main__ as benchmarks
from tests.benchmarks import crowds, log, planner, process, week


def figures(output, title):
    return re.search(rf"^  {title}.*?  +(\S.*)$", output, re.MULTILINE)[1].split()


def test_every_benchmark_can_be_imported():
    assert {"contest", "questions"} < benchmarks.BENCHMARKS.keys()


def test_a_burst_is_served_whole(capsys):
    planner.run_bursts(100)
    assert figures(capsys.readouterr().out, "No rules")[2] == "200"


def test_crowds_are_measured(capsys):
    crowds.run(20, 2)
    assert figures(capsys.readouterr().out, "Each later pass")


def test_the_process_logs_what_the_stand_in_offers(tmp_path, capsys):
    process.run_churn(100, tmp_path, seconds=0.2)
    offered, logged = map(int, figures(capsys.readouterr().out, "Changes offered"))
    assert 0 < offered <= logged


def test_nodes_come_and_go_in_the_simulated_days(tmp_path, capsys):
    week.run(tmp_path, days=1, hours=1)
    _, added, removed, _ = figures(capsys.readouterr().out, "Day 1")
    assert added == removed != "0"


def test_the_store_is_measured(tmp_path, capsys):
    log.run(tmp_path, events=2000)
    assert figures(capsys.readouterr().out, "Verify")
