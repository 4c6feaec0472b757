"""What a check found."""

from dataclasses import dataclass, field
from typing import Self

from controller.checking.permissions import Permission, Side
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


@dataclass(frozen=True, slots=True)
class SkippedGroup:
    key: str
    reason: Reason


@dataclass(slots=True)
class Report:
    """It is filled in step by step, so a check that is cut short still shows what it learned."""

    connections: list[Connection] = field(default_factory=list)
    missing: list[Permission] | None = None
    """None if the permissions were not checked."""
    cluster: str | None = None
    groups: list[GroupStatus] | None = None
    """None if the clusters were not read."""
    skipped: list[SkippedGroup] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Consequences of the settings, which need not be mistakes."""
