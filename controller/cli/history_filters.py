"""What the flags of `capstan history` select."""

import re
from collections.abc import Callable

from controller.audit.errors import AuditError
from controller.audit.history import ROUTINE_KINDS, types_named
from controller.audit.subjects import in_namespace, resolve, resolve_workload, with_kind
from controller.cli.arguments import Arguments
from controller.cli.errors import UsageError
from controller.cli.reading import Window
from store.query import LogQuery
from store.reader import LogReader
from store.records import Retention

DEFAULT_LIMIT = 100
NAMED_KINDS = ("group", "node", "machine", "pod", "workload")


def subject_named(log: LogReader, kind: str, name: str) -> list[str]:
    if kind == "workload":
        return [resolve_workload(log, name)]
    return [resolve(log, with_kind(name, kind))]


def query_of(
    arguments: Arguments, window: Window, subjects_of: Callable[[str, str], list[str]]
) -> LogQuery:
    try:
        types = types_named(arguments.values("kind"))
    except AuditError as error:
        raise UsageError(str(error)) from None
    filters = [
        [subject for name in arguments.values(kind) for subject in subjects_of(kind, name)]
        for kind in NAMED_KINDS
    ]
    filters.append([each for name in arguments.values("namespace") for each in in_namespace(name)])
    retention = None if types or arguments.is_on("observations") else Retention.DECISION
    if types and arguments.is_on("steps"):
        types += types_named(ROUTINE_KINDS)
    if types and arguments.is_on("observations"):
        types += types_named(["observed"])
    since, until = window
    return LogQuery(
        since=since, until=until, retention=retention, types=types, and_subjects=filters
    )


def wants_routine(arguments: Arguments) -> bool:
    asked = arguments.is_on("steps") or arguments.is_on("observations")
    return asked or bool(arguments.values("kind"))


def limit_of(arguments: Arguments) -> int:
    return whole_number(arguments.value("limit", str(DEFAULT_LIMIT)), "--limit")


def whole_number(text: str, what: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise UsageError(f"{what} must be a whole number, not {text!r}. See 'capstan history -h'.")
    return int(text)
