"""What a check found."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Self

from controller.checking.permissions import Permission, Side
from controller.model.durations import format_duration
from controller.model.reason import Reason
from controller.status.groups import GroupStatus


@dataclass(frozen=True, slots=True)
class Finding:
    """Something that a person should put right."""

    code: str
    subject: str
    summary: str
    remedy: str = ""

    @classmethod
    def of(cls, subject: str, reason: Reason) -> Self:
        return cls(reason.code, subject, reason.explain(), reason.remedy())


@dataclass(frozen=True, slots=True)
class Connection:
    side: Side
    description: str
    error: str = ""


@dataclass(slots=True)
class Report:
    """It is filled in step by step, so a check that is cut short still shows what it learned."""

    connections: list[Connection] = field(default_factory=list)
    missing: list[Permission] | None = None
    """None if the permissions were not checked."""
    cluster: str | None = None
    groups: list[GroupStatus] | None = None
    """None if the clusters were not read."""
    assumes_prices: bool = False
    skipped: dict[str, Reason] = field(default_factory=dict)
    """By group."""
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Consequences of the settings, which need not be mistakes."""


def unreachable(connection: Connection) -> Finding:
    remedy = f"Check the address and the credentials of {connection.description}."
    return Finding("Unreachable", f"{connection.side} cluster", connection.error, remedy)


def missing(permission: Permission) -> Finding:
    return Finding(
        "PermissionMissing",
        f"{permission.side} cluster",
        f"Capstan may not {', '.join(permission.verbs)} {permission.resource}, "
        f"which it needs to {permission.feature}",
        f"Add to its {permission.role}: {permission.rule}",
    )


def timed_out(limit: timedelta) -> Finding:
    summary = f"it did not end within {format_duration(limit)}"
    return Finding("TimedOut", "check", summary, "Raise --timeout.")


def incomplete(error: Exception) -> Finding:
    return Finding("Incomplete", "check", str(error))
