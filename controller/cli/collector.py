"""The garbage collector's settings, which belong to the process."""

import atexit
import gc

_ALLOCATIONS_PER_COLLECTION = 50_000


def relax_collector() -> None:
    """Facts, events and plans have no cycles, so counting references frees them.

    At the default of 700, every batch of events and every planning pass survives a few collections,
    and so soon brings on a full one, which walks the whole cluster.
    """
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    # The collections of an interpreter that exits are a tenth of a short command's time.
    atexit.register(gc.freeze)
