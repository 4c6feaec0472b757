"""Runs a command in a process of its own, with limits on its memory and its processor time."""

import multiprocessing
import os
import resource
import sys
from pathlib import Path

from controller.cli.main import main
from tests.audit.commands import Result
from tests.testbed.waiting import PATIENCE_SECONDS

MEMORY_BYTES = 2**30
PROCESSOR_SECONDS = 20

# Starting up takes far longer than refusing a log, so all processes are forked from one that has.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__, "tests.bad_input.warm_up"])


def capped(folder: Path, *arguments) -> Result:
    process = _processes.Process(target=_run, args=(folder, [*map(str, arguments)]))
    process.start()
    process.join(PATIENCE_SECONDS)
    process.kill()
    process.join()
    out, err = ((folder / name).read_text(errors="replace") for name in ("stdout", "stderr"))
    return Result(process.exitcode, out, err)


def _run(folder, arguments):
    os.chdir(folder)
    for descriptor, name in enumerate(("stdout", "stderr"), 1):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (PROCESSOR_SECONDS, PROCESSOR_SECONDS))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.exit(main(arguments))
