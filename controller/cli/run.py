"""`capstan run`: the controller."""

import asyncio
import logging
import os
import signal
import sys

from controller.cli.arguments import wants_help
from controller.cli.errors import CommandError
from controller.cli.flag_table import flag_help
from controller.cli.flags import parse_flags
from controller.model.settings import Settings
from controller.runtime.exceptions import leaves
from controller.telemetry.logs import log_to_standard_error

logger = logging.getLogger(__name__)


def main(args: list[str]) -> int:
    if wants_help(args):
        print("usage: capstan run [FLAGS]\n\nRuns the controller.\n\n" + flag_help())
        return 0
    parsed = parse_flags(args, os.environ)
    # The first process of a container ignores a SIGTERM for which it has no handler yet.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(0))
    log_to_standard_error(parsed.settings.logging_format, parsed.settings.v)
    if parsed.ignored:
        logger.info("These flags have no effect here: %s", ", ".join(parsed.ignored))
    for warning in parsed.unsupported:
        logger.warning("%s", warning)
    try:
        _run(parsed.settings)
    except Exception as error:
        is_expected = isinstance(error, CommandError)
        if is_expected and parsed.settings.logging_format == "text":
            raise
        message = error if is_expected else "Capstan has crashed, which is a bug"
        logger.error("%s", message, exc_info=not is_expected)
        return 1
    return 0


def _run(settings: Settings) -> None:
    # Imported late, so that help and a mistake in the flags need not wait for the HTTP stack.
    from controller.kube.access import ConnectionConfigError
    from controller.model.codec import UnreadableEvent
    from controller.runtime.endpoints import AddressError
    from controller.runtime.leadership import LeaseLost
    from controller.runtime.process import Opener, open_cluster, run_process
    from store.errors import StoreError

    opener: Opener = open_cluster
    loop = None
    if settings.fleet:
        from controller.fleet.process import open_fleet
        from controller.runtime.coarse_loop import CoarseLoop

        opener, loop = open_fleet, CoarseLoop
    expected = (AddressError, ConnectionConfigError, LeaseLost, StoreError, UnreadableEvent)
    try:
        with asyncio.Runner(loop_factory=loop) as runner:
            runner.run(run_process(settings, os.environ, opener))
    except Exception as error:
        causes = list(leaves(error))
        if all(isinstance(cause, expected) for cause in causes):
            raise CommandError(str(causes[0])) from None
        raise
