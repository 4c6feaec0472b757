"""Renders docs/flags.md from the table of settings."""

from itertools import groupby

from controller.cli.flag_table import SettingFlag, flag_table
from controller.cli.foreign_flags import IGNORED, UNSUPPORTED, ForeignFlags

_INTRODUCTION = """\
# Flags

<!-- Generated from controller/model/settings by `UPDATE_GOLDEN=1 pytest tests/cli`. -->

Look up a flag of `capstan run` here. `capstan check` and `capstan replay` take the same flags.
Capstan accepts every flag of Cluster Autoscaler 1.30 to 1.37. A flag works as it does in 1.36
unless it is marked **Different** or **New**, or is [unsupported](#unsupported) or
[ignored](#ignored).

If you make mistakes, Capstan names them all and exits with 2:

```console
$ capstan run --scale-down-uneeded-time=5m --scan-interval=1d
capstan: unknown flag '--scale-down-uneeded-time'. Did you mean --scale-down-unneeded-time?
--scan-interval: '1d' is not a duration. Hours are the largest unit: write 24h.
```

- Write `--flag=value` or `--flag value`, with `-` or `_`. Turn a switch off with `--flag=false`,
  never with a space. The last value wins, unless the flag is repeatable.
- A `DURATION` is written as in Go: `90s`, `1h30m`, `1.5s` or `0`. A `SIZE` is a Kubernetes
  quantity, such as `4Gi`.
- `--max-empty-bulk-delete` sets `--max-scale-down-parallelism`. If you give both, the lower wins.
"""


def flag_reference() -> str:
    lines = [_INTRODUCTION.rstrip()]
    for section, flags in groupby(flag_table(), key=lambda flag: flag.section):
        lines += ["", f"## {section}", "", "| Name | Default | Meaning |", "|---|---|---|"]
        for flag in flags:
            default = f"`{flag.default}`" if flag.default else ""
            lines.append(_row(f"`{flag.usage}`", default, flag.help + _comparison(flag)))
    lines += _foreign("Unsupported", "Capstan warns if you turn one of these on.", UNSUPPORTED)
    lines += _foreign("Ignored", "Capstan accepts these, and lists them when it starts.", IGNORED)
    return "\n".join(lines) + "\n"


def _comparison(flag: SettingFlag) -> str:
    if flag.how:
        return f" **Different:** {flag.how}"
    return " **New.**" if flag.parity == "new" else ""


def _foreign(title: str, lead: str, groups: tuple[ForeignFlags, ...]) -> list[str]:
    lines = ["", f"## {title}", "", lead, "", "| Flags | Why |", "|---|---|"]
    for group in groups:
        lines.append(_row(", ".join(f"`--{name}`" for name in sorted(group.names)), group.reason))
    return lines


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
