"""Values that can be read, but cannot be what was meant.

These are no rules of `Settings`, since a log that recorded such a value must still open.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from controller.model.prose import counted
from controller.model.settings import Settings
from controller.model.settings.section import flag_name

_SMALLEST_LOG_BYTES = 2**20
_SELECTORS = {key.lower(): key for key in ("clusterName", "namespace")}
_LISTS_OF_KEYS = (
    "startup_taint",
    "startup_taint_prefix",
    "status_taint",
    "balancing_label",
    "balancing_ignore_label",
)


def likely_typos(settings: Settings, given: Mapping[str, Any]) -> Iterator[str]:
    """`given` has the text of each field that was set. The other fields are not looked at."""
    if "store_max_size" in given and 0 < settings.store_max_size < _SMALLEST_LOG_BYTES:
        yield (
            f"--store-max-size={given['store_max_size']!r} is "
            f"{counted(settings.store_max_size, 'byte')}, too few for a log. "
            "Write at least 1Mi, like 500Mi or 4Gi."
        )
    for field in filter(given.__contains__, _LISTS_OF_KEYS):
        for text in getattr(settings, field):
            if (key := re.split(r"[=:\s]", text)[0]) != text:
                flag = flag_name(field)
                yield f"{flag}={text!r} would match nothing. Write only the key, like {key}."
    given_any = "node_group_auto_discovery" in given
    for selector in settings.node_group_auto_discovery if given_any else ():
        for key, _ in selector.labels:
            if meant := _SELECTORS.get(key.lower()):
                yield (
                    f"--node-group-auto-discovery={str(selector)!r} would look for a label "
                    f"named {key}. Write {meant}."
                )
