"""The `capstan` command as a separate process."""

import os
import sys
from pathlib import Path

from tests.testbed.process import Process, free_port

VERSION_VARIABLE = "CAPSTAN_TEST_CLUSTER_API_VERSION"


class Capstan:
    """Every process shares the folder, and so the log, unless given another `--store`."""

    def __init__(self, folder: Path):
        self.store = folder / "capstan.db"
        self.processes: list[Process] = []
        self.launcher: list[str] = []
        """A command that runs ours, such as one that enters a namespace or sets a limit."""
        self._folder = folder

    def run(self, *flags, env=None, port=None) -> Process:
        """Starts the controller, with metrics and health on a port of loopback."""
        return self.start("run", f"--address=127.0.0.1:{port or free_port()}", *flags, env=env)

    async def command(self, *arguments, env=None) -> tuple[int, str]:
        """Runs a command to its end, and returns its exit status and all that it printed."""
        process = self.start(*arguments, env=env)
        return await process.exit_status(), process.output

    def start(self, *arguments, env=None) -> Process:
        variables = {"CAPSTAN_STORE": str(self.store), "PYTHONUNBUFFERED": "1", **(env or {})}
        if version := os.environ.get(VERSION_VARIABLE):
            variables.setdefault("CAPI_VERSION", version)
        process = Process(
            [*self.launcher, sys.executable, "-m", "controller", *arguments],
            self._folder / f"capstan-{len(self.processes) + 1}.log",
            env=variables,
            cwd=Path(__file__).parents[2],
        )
        self.processes.append(process)
        return process

    def lose_log(self):
        for file in self._folder.glob(f"{self.store.name}*"):
            file.unlink()

    def stop(self):
        for process in self.processes:
            process.kill()
            # pytest shows this if the test failed.
            print(f"--- {' '.join(process.command)}\n{process.output[-20000:]}")
