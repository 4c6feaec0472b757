"""To import this is to do what every command would do before it looks at its log."""

import gc
from contextlib import suppress
from importlib import import_module

from controller.cli.main import COMMANDS
from controller.model import codec
from controller.model.reason import Reason
from controller.runtime.build import build
from controller.state.checkpoint import dump_state, load_state
from controller.state.state import State

for name in (*COMMANDS, "replay_simulated"):
    import_module(f"controller.cli.{name}")
for name in codec.EVENT_TYPES:
    with suppress(codec.UnreadableEvent):
        codec.decode(name, 1, b"{}")
for code in Reason.by_code:
    with suppress(codec.UnreadableEvent):
        codec.decode("NodeKept", 1, b'{"reason": {"code": "%s"}}' % code.encode())
load_state(dump_state(State()))
build()
gc.freeze()
