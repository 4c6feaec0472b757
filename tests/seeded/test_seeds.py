"""A fixed set of seeds, and the proof that they are worth running."""

import re
import subprocess
import sys
from collections import Counter

import pytest

from controller.runtime import warmup
from tests.seeded import loop
from tests.seeded.demands import DEMANDS
from tests.seeded.faults import FAULTS
from tests.seeded.meddling import AGAINST_REPLACEMENTS, MEDDLING
from tests.seeded.replaying import ROOT, Replayer, another_hash_seed
from tests.seeded.run import run_seed
from tests.seeded.setups import SETUPS
from tests.seeded.sweep import report, try_seed

SEEDS = range(1, 43)


@pytest.fixture(scope="module")
def replayer():
    with Replayer() as running:
        yield running


def test_every_seed_keeps_every_invariant_and_together_they_meet_every_fault(replayer):
    tally, failures = Counter(), []
    for seed in SEEDS:
        result = try_seed(seed, replayer)
        tally += result.tally
        failures += [report(result)] if result.failures else []

    assert not failures, "\n".join(failures)
    kinds = (*FAULTS, *MEDDLING, *AGAINST_REPLACEMENTS)
    expected = [f"fault: {kind.__name__.replace('_', ' ')}" for kind in kinds]
    expected += ["replacements finished", "replacements undone"]
    expected += [f"rollouts, {kind}" for kind in ("RollingUpdate", "OnDelete", "in place")]
    expected += ["scale-ups", "decrements in a split group", "replays from a checkpoint"]
    expected += [f"runs with {trait}" for trait in ("no flag changed", "zonal volumes", "GPUs")]
    expected += ["requests provisioned", *(f"runs with {demand}" for demand in (*DEMANDS, *SETUPS))]
    assert [name for name in expected if not tally[name]] == []


def test_a_seed_gives_the_same_run_in_another_process_with_another_hash_seed(replayer):
    command = [sys.executable, "-m", "tests.seeded", "1-3", "--digest"]

    there = subprocess.run(
        command, cwd=ROOT, env=another_hash_seed(), capture_output=True, text=True
    )

    here = [f"Seed {seed}: {try_seed(seed, replayer).digest}" for seed in (1, 2, 3)]
    assert there.stdout.splitlines()[:3] == here


def test_a_missing_safeguard_is_reported_as_the_invariant_that_it_protects():
    command = [sys.executable, "-m", "tests.seeded", "4", "--without", "dedup"]

    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout

    assert set(re.findall(r"failed: .*?invariant (\d+)", printed)) == {"2"}


def test_a_log_must_hold_every_event_that_was_reported_committed(replayer, tmp_path):
    path, head = run_seed(1, tmp_path).logs[-1]
    (tmp_path / "empty.db").touch()

    assert replayer.check(path, head)[0] == []
    assert "committed events are missing" in replayer.check(path, head + 10)[0][0]
    assert "is empty" in replayer.check(tmp_path / "empty.db", 1)[0][0]


def test_an_error_that_the_controller_outlives_fails_its_seed(replayer, monkeypatch):
    monkeypatch.setattr(warmup, "print_events", lambda *arguments: 1 / 0)

    assert "ZeroDivisionError" in try_seed(1, replayer).failures[0]


def test_a_run_that_does_not_end_fails_its_seed(replayer, monkeypatch):
    monkeypatch.setattr(loop, "MOST_STEPS", 2000)

    assert "has not ended" in try_seed(1, replayer).failures[0]
