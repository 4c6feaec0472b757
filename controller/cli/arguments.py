"""The command lines of the commands that read a log. The syntax is that of `capstan run`."""

import difflib
import os
import textwrap
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from controller.cli.errors import UsageError

DEFAULT_STORE = "capstan.db"
_SWITCH_VALUES = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


@dataclass(frozen=True, slots=True)
class Option:
    name: str
    placeholder: str
    """Empty for a switch. `a|b` lists the only values allowed."""
    meaning: str
    short: str = ""


STORE = Option("store", "FILE", f"The log (default $CAPSTAN_STORE, or {DEFAULT_STORE}).")
SOURCE = (
    Option("cluster", "[NS/]NAME", "In a fleet, the Cluster whose log is read."),
    Option(
        "store",
        "LOCATION",
        "The log's file, a fleet's folder, or a postgresql:// URL (default $CAPSTAN_STORE, or "
        f"{DEFAULT_STORE}).",
    ),
)
"""How a command that reads a log is told which."""
OUTPUT = Option("output", "text|json", "The format (default text).", short="o")


@dataclass(slots=True)
class Arguments:
    given: dict[str, list[str]] = field(default_factory=dict)
    operands: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    """What a command that takes the flags of `run` has yet to parse."""

    def value(self, name: str, default: str = "") -> str:
        return self.given.get(name, [default])[-1]

    def values(self, name: str) -> list[str]:
        """From a flag that may be repeated, or hold a list."""
        parts = ",".join(self.given.get(name, [])).split(",")
        return [part.strip() for part in parts if part.strip()]

    def is_on(self, name: str) -> bool:
        return _SWITCH_VALUES[self.value(name, "false").lower()]

    @property
    def store(self) -> str:
        return self.value("store") or os.environ.get("CAPSTAN_STORE") or DEFAULT_STORE


@dataclass(frozen=True, slots=True)
class Command:
    name: str
    synopsis: str
    description: str
    options: tuple[Option, ...]
    examples: tuple[str, ...]
    most_operands: int = 0
    takes_run_flags: bool = False

    def help(self) -> str:
        lines = [f"usage: capstan {self.name} {self.synopsis}", ""]
        lines += [*textwrap.wrap(self.description, 80), ""]
        for option in self.options:
            short = f"-{option.short}, " if option.short else ""
            value = f"={option.placeholder}" if option.placeholder else ""
            lines.append(f"  {short}--{option.name}{value}")
            lines += ["      " + line for line in textwrap.wrap(option.meaning, 74)]
        lines += ["", "Examples:", *(f"  capstan {self.name} {line}" for line in self.examples)]
        return "\n".join(line.rstrip() for line in lines)

    def parse(self, args: Sequence[str]) -> Arguments | None:
        """Returns None after printing the help, if that was asked for."""
        if "--help" in args or "-h" in args:
            print(self.help())
            return None
        parsed, remaining = Arguments(), deque(arg for arg in args if arg not in ("", "--"))
        while remaining:
            arg = remaining.popleft()
            option, value = self._option(arg)
            if option:
                parsed.given.setdefault(option.name, []).append(_value(option, value, remaining))
            elif self.takes_run_flags:
                parsed.others.append(arg)
            elif arg.startswith("-"):
                raise UsageError(self._unknown(arg))
            elif len(parsed.operands) < self.most_operands:
                parsed.operands.append(arg)
            else:
                raise UsageError(f"unexpected argument {arg!r}. See 'capstan {self.name} --help'.")
        return parsed

    def _option(self, arg: str) -> tuple[Option | None, str | None]:
        spelt, equals, value = arg.partition("=")
        name = spelt.lstrip("-").replace("_", "-")
        for option in self.options if arg.startswith("-") and name else ():
            if name in (option.name, option.short):
                return option, value if equals else None
            if arg[2:] and arg[1] == option.short and arg[2:] in option.placeholder.split("|"):
                return option, arg[2:]
        return None, None

    def _unknown(self, arg: str) -> str:
        name = arg.partition("=")[0]
        known = [f"--{option.name}" for option in self.options]
        nearest = difflib.get_close_matches(name, known, n=1, cutoff=0.7)
        remedy = f"Did you mean {nearest[0]}?" if nearest else f"See 'capstan {self.name} --help'."
        return f"unknown flag {name}. {remedy}"


def _value(option: Option, value: str | None, remaining: deque[str]) -> str:
    flag = f"--{option.name}"
    if not option.placeholder:
        if value is not None and value.lower() not in _SWITCH_VALUES:
            raise UsageError(f"{flag}={value!r}: write {flag}=true or {flag}=false.")
        return value or "true"
    if value is None and remaining and not remaining[0].startswith("--"):
        value = remaining.popleft()
    if not value:
        raise UsageError(f"{flag} needs a value. Write {flag}={option.placeholder}.")
    choices = option.placeholder.split("|")
    if len(choices) > 1 and value not in choices:
        raise UsageError(f"{flag}={value!r}: choose from {', '.join(choices)}.")
    return value
