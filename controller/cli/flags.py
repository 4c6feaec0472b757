"""Parses flags in Go's syntax, as Cluster Autoscaler takes them, into `Settings`."""

import difflib
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from controller.cli.errors import UsageError
from controller.cli.flag_slips import slips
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
_OLD_LIMIT = "max-empty-bulk-delete"
"""What Cluster Autoscaler up to 1.32 also called --max-scale-down-parallelism."""


@dataclass(frozen=True, slots=True)
class ParsedFlags:
    settings: Settings
    """With defaults in place of what is mistaken."""
    foreign: Mapping[str, str]
    """The flags of Cluster Autoscaler that were given but set nothing here, by name."""
    mistakes: tuple[str, ...]

    @property
    def ignored(self) -> tuple[str, ...]:
        """Flags that mean nothing here, such as `--cloud-provider`."""
        return tuple(f"--{name}" for name in self.foreign if name not in _UNSUPPORTED_REASONS)

    @property
    def unsupported(self) -> tuple[str, ...]:
        """One warning for each feature that was turned on but that Capstan lacks."""
        return tuple(
            f"--{name} is not supported. {_UNSUPPORTED_REASONS[name]}"
            for name in self.foreign
            if name in _UNSUPPORTED_REASONS
        )


def wants_help(args: Sequence[str]) -> bool:
    return "--help" in args or "-h" in args


def parse_flags(
    args: Sequence[str], environ: Mapping[str, str], base: Settings | None = None
) -> ParsedFlags:
    """Parse a command line, or raise a `UsageError` that names every mistake in it."""
    parsed = read_flags(args, environ, base)
    if parsed.mistakes:
        raise UsageError(" ".join(parsed.mistakes))
    return parsed


def read_flags(
    args: Sequence[str], environ: Mapping[str, str], base: Settings | None = None
) -> ParsedFlags:
    """Reads on past each mistake.

    With a `base`, the flags replace its values, and of the environment only CAPSTAN_STORE counts.
    """
    table = flag_table()
    flags = {flag.name: flag for flag in table if not flag.variable}
    flags[_OLD_LIMIT] = replace(flags["max-scale-down-parallelism"], field=_OLD_LIMIT)
    given: dict[str, Any] = _from_environment(table, environ) if base is None else {}
    # Never taken from the base, which comes from a log: a log does not choose which file is opened.
    given["store"] = environ.get("CAPSTAN_STORE") or flags["store"].default
    foreign: dict[str, str] = {}
    mistakes: list[str] = []
    for name, value in _pairs(args, flags, mistakes):
        if (flag := flags.get(name)) is None:
            foreign[name] = value
        elif flag.syntax and flag.syntax.repeatable:
            given.setdefault(flag.field, []).extend([value] if value else [])
        else:
            given[flag.field] = value
    if (limit := given.pop(_OLD_LIMIT, None)) is not None:
        mistakes += _apply_old_limit(limit, given)
    settings = _validated(given, base, table, mistakes)
    mistakes += slips(settings, given)
    in_use = {name: value for name, value in foreign.items() if _counts(name, value, mistakes)}
    return ParsedFlags(settings, in_use, tuple(mistakes))


def _apply_old_limit(limit: str, given: dict[str, Any]) -> list[str]:
    """Where both are given, the lower holds, so that neither is ever exceeded."""
    if not re.fullmatch("[0-9]{1,18}", limit):
        return [f"--{_OLD_LIMIT}={_masked(limit)!r}: write a whole number."]
    other = given.setdefault("max_scale_down_parallelism", limit)
    if re.fullmatch("[0-9]{1,18}", other):
        given["max_scale_down_parallelism"] = min(limit, other, key=int)
    return []


def _validated(
    given: dict[str, Any], base: Settings | None, table: list[Flag], mistakes: list[str]
) -> Settings:
    """Takes what is mistaken out of `given`, since rules between flags are tried only then."""
    blamed: set[str] = set()
    while True:
        try:
            return Settings.model_validate({**dict(base or ()), **given})
        except ValidationError as error:
            problems = error.errors()
        before = len(given)
        for problem in problems:
            message = _explain(problem, table)
            named = [name.replace("-", "_") for name in re.findall(r"--([a-z-]+)", message)]
            fields = {str(problem["loc"][0])} if problem["loc"] else {*named}
            # A clash with the default that stands in for a bad value is no further mistake.
            if not fields & blamed:
                mistakes.append(message)
            blamed |= fields
        for field in blamed:
            given.pop(field, None)
        if len(given) == before:
            return base or Settings()


def _from_environment(table: list[Flag], environ: Mapping[str, str]) -> dict[str, str]:
    found = {flag.field: environ.get(flag.variable, "").strip() for flag in table if flag.variable}
    return {field: value for field, value in found.items() if value}


def _pairs(
    args: Sequence[str], flags: Mapping[str, Flag], mistakes: list[str]
) -> Iterator[tuple[str, str]]:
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
            # After an unknown flag it is most likely that flag's value.
            if previous is None or previous in known:
                mistakes.append(_stray(arg, previous if previous in switches else None))
            previous = None
            continue
        spelt, equals, value = re.sub(r"^-v(?=[0-9])", "-v=", arg).partition("=")
        name = spelt.removeprefix("-").removeprefix("-").replace("_", "-")
        name = _ALIASES.get(name, name)
        previous = None if equals else name
        if name not in known:
            mistakes.append(_unknown(name, sorted(known)))
            continue
        if not equals and name in switches:
            value = "true"
        elif not equals:
            # Go would take the next flag as the value, and so silently lose a --dry-run.
            if not remaining or remaining[0].startswith("--"):
                mistakes.append(f"--{name} needs a value. Write --{name}=VALUE.")
                continue
            value = remaining.popleft()
        if re.search("[\ud800-\udfff]", value):
            mistakes.append(f"--{name}={_masked(value)!r}: write the value in UTF-8.")
        else:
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


def _counts(name: str, value: str, mistakes: list[str]) -> bool:
    """To turn off what Capstan lacks is not worth a word."""
    if name not in _UNSUPPORTED_REASONS:
        return True
    if name not in _FOREIGN_SWITCHES:
        return bool(value)
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValidationError:
        mistakes.append(f"--{name}={_masked(value)!r}: write true or false.")
        return False


def _explain(problem: ErrorDetails, table: list[Flag]) -> str:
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
