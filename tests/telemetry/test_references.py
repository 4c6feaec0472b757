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

from controller.model.codec import EVENT_TYPES
from controller.model.event import Decision, Fact, Outcome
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


def metric_table(prefix):
    types = {Kind.BARE_COUNTER: "counter, typed as a gauge"}
    rows = [
        (code(m.name), types.get(m.kind, m.kind.name.lower()), code(*m.labels), m.description)
        for m in METRICS
        if m.name.startswith(prefix)
    ]
    return table(["Name", "Type", "Labels", "Meaning"], rows)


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
    if issubclass(kind, enum.Enum):
        return next(iter(kind))
    if issubclass(kind, BaseModel):
        return kind()

    return kind(**{f.name: example(f.type, f.name, cause) for f in dataclasses.fields(kind)})


def fields_of(kind):
    return code(*(field.name for field in dataclasses.fields(kind)))


def summary(kind):
    """The first paragraph of a docstring that someone wrote, rather than `dataclass`."""
    text = inspect.cleandoc(kind.__doc__ or "")
    return "" if text.startswith(f"{kind.__name__}(") else " ".join(text.split("\n\n")[0].split())


def prose(text):
    return text.replace("<", "&lt;")


def logged_types(wanted):
    """Without the classes that only serve as bases."""
    kinds = set(EVENT_TYPES.values())
    bases = {base for kind in kinds for base in kind.__mro__[1:]}
    return sorted(filter(wanted, kinds - bases), key=lambda kind: kind.__name__)


def event_table(wanted):
    rows = []
    for kind in logged_types(wanted):
        event = example(kind)
        short = " Kept as an observation." * (retention_of(event) is Retention.OBSERVATION)
        rows.append(
            (code(kind.__name__), fields_of(kind), prose(event.describe()), summary(kind) + short)
        )
    return table(["Type", "Fields", "Reads as", "Note"], rows)


def reason_tables():
    by_module = defaultdict(list)
    for name, kind in sorted(Reason.by_code.items()):
        if kind.__module__.startswith("controller."):
            reason = example(kind)
            row = code(name), fields_of(kind), prose(reason.explain()), prose(reason.remedy())
            by_module[inspect.getmodule(kind)].append(row)
    return "\n\n".join(
        f"### {summary(module).rstrip('.')}\n\n"
        + table(["Code", "Fields", "Reads as", "Remedy"], by_module[module])
        for module in sorted(by_module, key=lambda module: module.__name__)
    )


def test_the_events_reference_is_current():
    facts = logged_types(lambda kind: issubclass(kind, Fact))
    topics = [(code(t.reason), t.type, t.target.value, t.when) for t in EVENT_KINDS]
    page = Path(__file__).with_name("events.template.md").read_text()
    page = page.format(
        generated=GENERATED,
        event_recorder=event_recorder,
        status=status_config_map,
        topics=table(["Reason", "Type", "On", "When"], topics),
        decisions=event_table(lambda kind: issubclass(kind, Decision)),
        outcomes=event_table(lambda kind: issubclass(kind, Outcome)),
        others=event_table(lambda kind: not issubclass(kind, Decision | Outcome | Fact)),
        facts=table(
            ["Type", "Fields", "Note"],
            [(code(kind.__name__), fields_of(kind), summary(kind)) for kind in facts],
        ),
        reasons=reason_tables(),
    )
    check_golden(DOCS / "events.md", page)
