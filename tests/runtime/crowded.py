"""A busy log on a volume that something else fills up. It runs where that volume is mounted."""

import asyncio
import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from controller.model.facts.storage import Claim
from controller.model.settings import Settings
from controller.runtime.journal import Journal
from controller.runtime.maintenance import LogMaintenance
from controller.simulation.virtual_time import VirtualClock, run_in_virtual_time
from store.drivers import InlineDriver
from store.errors import StoreError
from store.reader import LogReader
from store.records import Retention
from store.writer import LogWriter


def fill(folder):
    with suppress(OSError), (folder / "ballast").open("ab", buffering=0) as ballast:
        while True:
            ballast.write(bytes(2**12))


async def work(folder, minutes):
    """Appends about 1 MiB a minute. Returns how many appends failed."""
    log = LogWriter(folder / "capstan.db", driver=InlineDriver(), keeps_reserve=True)
    clock, failed = VirtualClock(), 0
    await log.__aenter__()
    journal = await Journal.restore(log, clock)
    maintenance = asyncio.create_task(LogMaintenance(journal, Settings(), clock).run())
    for minute in minutes:
        if minute == "fill":
            fill(folder)
        for _ in range(6 if minute != "fill" else 0):
            claims = [Claim(f"default/c{n}", os.urandom(1024).hex()) for n in range(40)]
            try:
                await journal.record(claims)
            except StoreError:
                failed += 1
            await asyncio.sleep(10)
    maintenance.cancel()
    return failed


def main(folder, restart):
    before, after = [*range(15), "fill"], range(30)
    if restart:
        if not os.fork():
            # It ends as in a crash, with the volume full.
            os._exit(run_in_virtual_time(work(folder, before)))
        assert os.wait()[1] == 0
    failed = run_in_virtual_time(work(folder, after if restart else [*before, *after]))
    with LogReader(folder / "capstan.db") as log:
        assert log.verify().problem is None
        dropped = log.dropped_through(Retention.OBSERVATION)
    files = [file.name for file in folder.iterdir()]
    print(json.dumps({"failed_appends": failed, "dropped": dropped, "files": files}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] == "1")
