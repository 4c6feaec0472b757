"""docs/metrics.md and docs/events.md are generated here, from the code."""

import dataclasses
import enum
import inspect
import types
import typing
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import AwareDatetime, BaseModel

from controller.audit.history import KINDS
from controller.model.codec import EVENT_TYPES
from controller.model.event import Fact
from controller.model.money import Money
from controller.model.reason import Reason
from controller.reporting import event_recorder, status_config_map
from controller.reporting.notices import EVENT_KINDS
from controller.runtime.records import retention_of
from controller.status import reason_codes
from controller.telemetry.catalog import METRICS, Kind
from store.records import Retention
from tests.golden import check_golden

DOCS = Path(__file__).parents[2] / "docs"
GENERATED = "<!-- Generated: UPDATE_GOLDEN=1 pytest tests/telemetry/test_references.py -->"


def table(headings, rows):
    def line(cells):
        return "| " + " | ".join(str(cell).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(headings), "|" + "---|" * len(headings), *map(line, rows)])


def code(*names):
    return ", ".join(f"`{name}`" for name in names)


def series(metric):
    return f"{metric.name}{{{','.join(metric.labels)}}}" if metric.labels else metric.name


def metric_table(prefix):
    types = {Kind.BARE_COUNTER: "counter, typed as a gauge"}
    rows = [
        (code(series(m)), types.get(m.kind, m.kind.name.lower()), m.description)
        for m in METRICS
        if m.name.startswith(prefix)
    ]
    return table(["Name and labels", "Type", "Meaning"], rows)


def unremovable_table():
    names = defaultdict(list)
    for reason, number in reason_codes.UNREMOVABLE_NUMBERS.items():
        names[number].append(reason.__name__)
    meanings = {number: code(*reasons) for number, reasons in names.items()} | {
        reason_codes.NOT_UNNEEDED_LONG_ENOUGH: "Not unneeded for long enough",
        reason_codes.NOT_UNREADY_LONG_ENOUGH: "Not unready for long enough",
        reason_codes.ANY_OTHER: "Any other",
    }
    return table(["`reason`", "[Reason](events.md#reasons)"], sorted(meanings.items()))


def test_the_metrics_reference_is_current():
    template = Path(__file__).with_name("metrics.template.md").read_text()
    page = template.format(
        generated=GENERATED,
        theirs=metric_table("cluster_autoscaler_"),
        ours=metric_table("capstan_"),
        unremovable=unremovable_table(),
    )
    check_golden(DOCS / "metrics.md", page)


class Inner(str):
    """Stands for a reason inside another."""

    def explain(self):
        return str(self)

    def remedy(self):
        return ""


NUMBERS = {"decision": 41, "replicas_after": 3, "seconds": 600, "status": 403}
SCALARS = {
    bool: False,
    float: 0.5,
    AwareDatetime: datetime(2030, 1, 1, tzinfo=UTC),
    timedelta: timedelta(minutes=2),
}


def example(kind, name="", cause=None):
    """A value of this type, in which each text is its field's name in capitals."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Literal:
        return arguments[0]
    if origin in (types.UnionType, typing.Union):
        return example(arguments[0], name, cause)
    if origin is tuple:
        return tuple(example(each, name, cause) for each in arguments if each is not ...)
    if origin is Mapping:
        return {example(arguments[0], name): example(arguments[1], name)}
    if kind is Reason and cause:
        return cause
    if kind in (str, Reason):
        return Inner(name.upper())
    if kind is int:
        return NUMBERS.get(name, 2)
    if kind in SCALARS:
        return SCALARS[kind]
    if kind == Money:
        return 0.25
    if issubclass(kind, enum.Enum):
        return next(iter(kind))
    if issubclass(kind, BaseModel):
        return kind()

    return kind(**{f.name: example(f.type, f.name, cause) for f in dataclasses.fields(kind)})


class Placeholder:
    """Behaves as a number or a time, and prints as the name of its field."""

    def __format__(self, _spec=""):
        return self.name

    __str__ = __format__


class NamedNumber(Placeholder, int):
    pass


class NamedTime(Placeholder, datetime):
    pass


def with_placeholders(kind):
    value, named = example(kind), {}
    for field in dataclasses.fields(kind):
        found = getattr(value, field.name)
        if type(found) is int:
            named[field.name] = NamedNumber(found)
        elif type(found) is datetime:
            named[field.name] = NamedTime.fromtimestamp(found.timestamp(), UTC)
    for name, placeholder in named.items():
        placeholder.name = name.upper()
    return dataclasses.replace(value, **named)


def summary(kind):
    """The first paragraph of a docstring that someone wrote, rather than `dataclass`."""
    text = inspect.cleandoc(kind.__doc__ or "")
    return "" if text.startswith(f"{kind.__name__}(") else " ".join(text.split("\n\n")[0].split())


def entry(kind, text):
    fields = ", ".join(field.name for field in dataclasses.fields(kind))
    signature = f"{kind.__name__}({fields})" if fields else kind.__name__
    return f"- `{signature}`" + (f": {text.replace('<', '&lt;')}" if text else "")


def event_entry(kind):
    if issubclass(kind, Fact):
        return entry(kind, summary(kind))
    event = with_placeholders(kind)
    if retention_of(event) is Retention.OBSERVATION:
        return entry(kind, summary(kind))
    return entry(kind, event.describe())


def events_by_history_kind():
    """Without the classes that only serve as bases."""
    kinds = set(EVENT_TYPES.values())
    bases = {base for kind in kinds for base in kind.__mro__[1:]}
    logged = sorted(kinds - bases, key=lambda kind: kind.__name__)
    return {
        name: "\n".join(event_entry(kind) for kind in logged if kind.history_kind == name)
        for name in KINDS
    }


REASON_HEADINGS = {
    "demand": "Why nodes are wanted, or a pending pod is ignored",
    "scale_up": "Why a pending pod gets no new node, or an unexpected one",
    "fit": "Why a pod does not fit a node",
    "templates": "Where a group's template came from, or what is wrong with it",
    "promises": "Why a new node is late, or will not come",
    "discovery": "Why an object is not a node group, or a setting is ignored",
    "limits": "Why a group may not grow or shrink",
    "disruption": "Why a node stays",
    "pod_blockers": "Why a pod keeps its node",
    "disruption_methods": "Why a Machine is removed",
    "removal": "Why a removal waits or is called off",
    "replacement": "Why a replacement waits or is undone",
    "problems": "Other problems",
    "faults": "Errors in Capstan itself",
    "upgrades": "Only in logs of earlier releases",
}
"""By module, in the order of the page. Any other module is headed by its docstring."""


def reason_lists():
    by_heading = {heading: [] for heading in REASON_HEADINGS.values()}
    for _, kind in sorted(Reason.by_code.items()):
        if kind.__module__.startswith("controller."):
            docstring = summary(inspect.getmodule(kind)).rstrip(".")
            heading = REASON_HEADINGS.get(kind.__module__.rpartition(".")[2], docstring)
            line = entry(kind, with_placeholders(kind).explain())
            by_heading.setdefault(heading, []).append(line)
    return "\n\n".join("\n".join([f"### {head}\n", *lines]) for head, lines in by_heading.items())


def test_the_events_reference_is_current():
    topics = [(code(t.reason), t.type, t.target.value, t.when) for t in EVENT_KINDS]
    template = Path(__file__).with_name("events.template.md").read_text()
    assert all(f"{{events[{kind}]}}" in template for kind in KINDS)
    page = template.format(
        generated=GENERATED,
        event_recorder=event_recorder,
        status=status_config_map,
        topics=table(["Reason", "Type", "On", "When"], topics),
        events=events_by_history_kind(),
        reasons=reason_lists(),
    )
    check_golden(DOCS / "events.md", page)
