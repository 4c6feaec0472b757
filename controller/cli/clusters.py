"""Which of the logs at a `--store` a command is to read."""

from controller.cli.arguments import Arguments
from controller.cli.errors import CommandError, UsageError
from controller.cli.printer import note
from controller.model.prose import counted, did_you_mean, listed
from store.locations import Logs

ONLY_LOG = ""
"""The name of the log of a controller that is not part of a fleet."""


def chosen_clusters(logs: Logs, arguments: Arguments) -> list[str]:
    """Those that `--cluster` names. Without it, the log outside a fleet, or else all."""
    known, typed = logs.clusters(), arguments.values("cluster")
    if not known:
        raise CommandError(f"{logs.name} holds no log that its user may read. Check --store.")
    if typed:
        return sorted({_cluster_named(logs, known, name) for name in typed})
    if ONLY_LOG not in known:
        return known
    if len(known) > 1:
        note(f"{logs.name} also holds {listed(known[1:], 6)}; choose with --cluster.")
    return [ONLY_LOG]


def chosen_cluster(logs: Logs, arguments: Arguments) -> str:
    chosen = chosen_clusters(logs, arguments)
    if len(chosen) > 1:
        raise UsageError(
            f"this reads one log, not those of {counted(len(chosen), 'Cluster')}. "
            f"Choose with --cluster from {listed(chosen, 6)}."
        )
    return chosen[0]


def _cluster_named(logs: Logs, known: list[str], typed: str) -> str:
    if known == [ONLY_LOG]:
        logs.reader(ONLY_LOG).close()  # It may not exist at all, which is the better thing to say.
        raise UsageError(f"{logs.name} is one log, not a fleet's. Leave out --cluster.")
    matches = [typed] if typed in known else [n for n in known if n.endswith(f"/{typed}")]
    if len(matches) > 1:
        raise UsageError(f"--cluster={typed} is ambiguous. Choose from {listed(matches, 6)}.")
    if matches:
        return matches[0]
    named = [name for name in known if name != ONLY_LOG]
    remedy = did_you_mean(typed, named) or f"It has {listed(named, 6)}."
    raise CommandError(f"{logs.name} has no log of a Cluster {typed!r}. {remedy}")
