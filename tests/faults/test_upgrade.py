"""The first release is stopped in the middle of a removal, and this one takes its log."""

import os
import signal

import pytest

from tests.faults.ordeal import count_of
from tests.faults.test_real_faults import at_once_when, ordeal, run

__all__ = ["ordeal", "run"]

SOURCE = os.environ.get("CAPSTAN_TEST_FIRST_RELEASE")
pytestmark = pytest.mark.skipif(not SOURCE, reason="Set CAPSTAN_TEST_FIRST_RELEASE.")


@pytest.mark.parametrize("steps", range(8))
async def test_the_removal_is_finished_once(ordeal, capstan, run, steps):
    capstan.launcher = ["env", f"--chdir={SOURCE}", f"PYTHONPATH={SOURCE}"]
    old = run("--leader-elect=false")
    await ordeal.ask_for(2)
    await old.until(ordeal.is_at_rest)
    await ordeal.ask_for(0)
    await at_once_when(lambda: count_of(old, "RemovalDecided"))
    await at_once_when(lambda: count_of(old, "RemovalStepTaken") >= steps)
    old.send(signal.SIGKILL)
    await old.exit_status()

    capstan.launcher = []
    new = run("--leader-elect=false")
    await new.until(ordeal.is_at_rest)
    await ordeal.ask_for(1)
    await new.until(ordeal.is_at_rest)
    new.kill()

    assert count_of(new, "RemovalStepTaken") > 0
    assert (await capstan.command("verify"))[0] == 0
    capstan.processes = [new]
    counts = await ordeal.judge(capstan.store, replays=False)
    assert (counts["added"], counts["removed"]) == (3, 2)
