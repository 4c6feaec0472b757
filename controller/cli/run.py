"""`capstan run`: the controller."""

import asyncio
import logging
import os

from controller.cli.errors import CommandError
from controller.cli.flag_reference import flag_help
from controller.cli.flags import parse_flags, wants_help
from controller.kube.access import ConnectionConfigError
from controller.model.codec import UnreadableEvent
from controller.runtime.process import LeaseLost, run_process

logger = logging.getLogger(__name__)


def main(args: list[str]) -> int:
    if wants_help(args):
        print("usage: capstan run [FLAGS]\n\nRuns the controller.\n\n" + flag_help())
        return 0
    parsed = parse_flags(args, os.environ)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    if parsed.ignored:
        logger.info("These flags have no effect here: %s", ", ".join(parsed.ignored))
    for warning in parsed.unsupported:
        logger.warning("%s", warning)
    try:
        asyncio.run(run_process(parsed.settings, os.environ))
    except (ConnectionConfigError, UnreadableEvent, LeaseLost) as error:
        raise CommandError(str(error)) from None
    return 0
