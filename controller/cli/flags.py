"""Parses flags in Go's syntax, as Cluster Autoscaler takes them, into `Settings`."""

import difflib
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from controller.cli.errors import UsageError
from controller.cli.flag_table import Flag, flag_table
from controller.cli.foreign_flags import IGNORED, UNSUPPORTED
from controller.model.settings import Settings

_ALIASES = {"ignore-taint": "startup-taint"}
_FOREIGN_SWITCHES = {name for group in IGNORED + UNSUPPORTED for name in group.switches.split()}
_FOREIGN_VALUED = {name for group in IGNORED + UNSUPPORTED for name in group.valued.split()}
_UNSUPPORTED_REASONS = {
    name: group.reason
    for group in UNSUPPORTED
    for name in f"{group.switches} {group.valued}".split()
}


@dataclass(frozen=True, slots=True)
class ParsedFlags:
    settings: Settings
    ignored: tuple[str, ...]
    """Flags that were given but mean nothing here, such as `--cloud-provider`."""
    unsupported: tuple[str, ...]
    """One warning for each feature that was turned on but that Capstan lacks."""


def wants_help(args: Sequence[str]) -> bool:
    return "--help" in args or "-h" in args


def parse_flags(
    args: Sequence[str], environ: Mapping[str, str], base: Settings | None = None
) -> ParsedFlags:
    """Parse a command line, or raise `UsageError`.

    With a `base`, the flags replace its values, and of the environment only CAPSTAN_STORE counts.
    """
    table = flag_table()
    flags = {flag.name: flag for flag in table if not flag.variable}
    given = _from_environment(table, environ) if base is None else {}
    # Never taken from the base, which comes from a log: a log does not choose which file is opened.
    given["store"] = environ.get("CAPSTAN_STORE") or flags["store"].default
    repeated: dict[str, list[str]] = {}
    foreign: dict[str, str] = {}
    for name, value in _pairs(args, flags):
        if (flag := flags.get(name)) is None:
            foreign[name] = value
        elif flag.syntax and flag.syntax.repeatable:
            repeated.setdefault(flag.field, []).extend([value] if value else [])
        else:
            given[flag.field] = value
    try:
        settings = Settings.model_validate({**dict(base or ()), **given, **repeated})
    except ValidationError as error:
        raise UsageError(_explain(error, table)) from None
    return ParsedFlags(
        settings,
        ignored=tuple(f"--{name}" for name in foreign if name not in _UNSUPPORTED_REASONS),
        unsupported=tuple(
            f"--{name} is not supported. {_UNSUPPORTED_REASONS[name]}"
            for name, value in foreign.items()
            if name in _UNSUPPORTED_REASONS and _is_on(name, value)
        ),
    )


def _from_environment(table: list[Flag], environ: Mapping[str, str]) -> dict[str, str]:
    found = {flag.field: environ.get(flag.variable, "").strip() for flag in table if flag.variable}
    return {field: value for field, value in found.items() if value}


def _pairs(args: Sequence[str], flags: Mapping[str, Flag]) -> Iterator[tuple[str, str]]:
    switches = _FOREIGN_SWITCHES | {name for name, flag in flags.items() if flag.syntax is None}
    known = switches | _FOREIGN_VALUED | flags.keys()
    # A template that renders nothing leaves an empty argument, which is skipped below.
    remaining = deque(arg.strip() for arg in args)
    previous = None
    while remaining:
        arg = remaining.popleft()
        if arg in ("", "--"):
            continue
        if not arg.startswith("-"):
            raise UsageError(_stray(arg, previous if previous in switches else None))
        spelt, equals, value = re.sub(r"^-v(?=[0-9])", "-v=", arg).partition("=")
        name = spelt.removeprefix("-").removeprefix("-").replace("_", "-")
        name = _ALIASES.get(name, name)
        if name not in known:
            raise UsageError(_unknown(name, sorted(known)))
        previous = None if equals else name
        if not equals and name in switches:
            value = "true"
        elif not equals:
            # Go would take the next flag as the value, and so silently lose a --dry-run.
            if not remaining or remaining[0].startswith("--"):
                raise UsageError(f"--{name} needs a value. Write --{name}=VALUE.")
            value = remaining.popleft()
        if re.search("[\ud800-\udfff]", value):
            raise UsageError(f"--{name}={_masked(value)!r}: write the value in UTF-8.")
        yield name, value.strip()


def _stray(arg: str, switch: str | None) -> str:
    if switch is not None:
        return f"--{switch} takes no separate value. Write --{switch}=true or --{switch}=false."
    return f"unexpected argument {_masked(arg)!r}. Flags are written as --name=value."


def _unknown(name: str, known: list[str]) -> str:
    first_word = name.split(" ")[0]
    if first_word in known:
        return f"--{first_word} and its value are in one argument. Write --{first_word}=VALUE."
    nearest = difflib.get_close_matches(first_word.lower(), known, n=1)
    remedy = f"Did you mean --{nearest[0]}?" if nearest else "See --help for the list."
    return f"unknown flag {'--' + first_word!r}. {remedy}"


def _is_on(name: str, value: str) -> bool:
    if name not in _FOREIGN_SWITCHES:
        return bool(value)
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValidationError:
        raise UsageError(f"--{name}={_masked(value)!r}: write true or false.") from None


def _explain(error: ValidationError, table: list[Flag]) -> str:
    problem = error.errors()[0]
    if problem["type"] == "value_error":
        remedy = str(problem["ctx"]["error"])
    elif problem["type"] == "bool_parsing":
        remedy = "write true or false."
    elif problem["type"] == "int_parsing":
        remedy = "write a whole number."
    elif problem["type"] == "float_parsing":
        remedy = "write a plain number, like 0.5."
    else:
        remedy = problem["msg"].replace("Input should be", "the value must be") + "."
    if not problem["loc"]:
        return remedy
    spelling = next(flag.spelling for flag in table if flag.field == problem["loc"][0])
    if remedy.startswith(("'", '"')):  # Errors of durations and quantities open with the value.
        return f"{spelling}: {remedy}"
    return f"{spelling}={_masked(str(problem['input']))!r}: {remedy}"


def _masked(value: str) -> str:
    """The value without the parts of a URL that can hold credentials."""
    return re.sub(r"\?.*", "?***", re.sub(r"(^\w+://|^).*@", r"\1***@", value, flags=re.S))[:200]
