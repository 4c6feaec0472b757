"""Renders docs/flags.md from the table of settings."""

from itertools import groupby

from controller.cli.flag_table import flag_table
from controller.cli.foreign_flags import IGNORED, UNSUPPORTED, ForeignFlags

_INTRODUCTION = """\
# Flags

<!-- Generated from controller/model/settings by `UPDATE_GOLDEN=1 pytest tests/cli`. -->

`capstan run` and `capstan check` take these flags. `capstan replay` applies them on top of the
settings recorded in the log. The last column compares each with Cluster Autoscaler 1.36.

| Syntax | Rule |
|---|---|
| `--flag=value`, `--flag value` | The last wins, unless it is repeatable. `_` equals `-`. |
| `--flag`, `--flag=false` | A switch never takes its value after a space. |
| `DURATION` | As in Go: `90s`, `1h30m`, `1.5s` or `0`. There is no unit for days. |
| `SIZE` | A Kubernetes quantity: `500Mi`, `4Gi`, `10G`. |

Unknown flags and bad values are an error, with exit code 2, which names them all.

The flags of Cluster Autoscaler 1.30 to 1.37 are accepted. `--ignore-taint` is `--startup-taint`.
`--max-empty-bulk-delete` sets `--max-scale-down-parallelism`; given both, the lower holds.
"""


def flag_reference() -> str:
    lines = [_INTRODUCTION.rstrip()]
    for section, flags in groupby(flag_table(), key=lambda flag: flag.section):
        lines += [
            "",
            f"## {section}",
            "",
            "| Name | Default | Meaning | Compared |",
            "|---" * 4 + "|",
        ]
        for flag in flags:
            default = f"`{flag.default}`" if flag.default else ""
            parity = f"**Different.** {flag.how}" if flag.how else flag.parity.capitalize()
            lines.append(_row(f"`{flag.usage}`", default, flag.help, parity))
    lines += _foreign("Unsupported", "Turning one of these on logs a warning.", UNSUPPORTED)
    lines += _foreign("Ignored", "These are accepted, and named in one line at start.", IGNORED)
    return "\n".join(lines) + "\n"


def _foreign(title: str, lead: str, groups: tuple[ForeignFlags, ...]) -> list[str]:
    lines = ["", f"## {title}", "", lead, "", "| Flags | Why |", "|---|---|"]
    for group in groups:
        lines.append(_row(", ".join(f"`--{name}`" for name in sorted(group.names)), group.reason))
    return lines


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
