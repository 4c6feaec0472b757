"""How a setting is declared: its default, its help, and how it compares with Cluster Autoscaler."""

from typing import ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, Field

T = TypeVar("T")


class Section(BaseModel):
    """The settings under one heading of the reference."""

    # Unknown fields are dropped, so that a log outlives a setting that a release retires.
    # Errors leave out the input, because a rejected URL may hold a password.
    model_config = ConfigDict(
        frozen=True, extra="ignore", defer_build=True, hide_input_in_errors=True
    )

    title: ClassVar[str]


def flag_name(field: str) -> str:
    return "--" + field.replace("_", "-")


def same(default: T, meaning: str) -> T:
    """A flag that works as in Cluster Autoscaler."""
    return _setting(default, meaning, parity="same")


def different(default: T, meaning: str, how: str) -> T:
    """A flag of Cluster Autoscaler that works differently here, on purpose."""
    return _setting(default, meaning, parity="different", how=how)


def new(default: T, meaning: str) -> T:
    """A flag that Cluster Autoscaler does not have."""
    return _setting(default, meaning, parity="new")


def from_environment(variable: str, default: T, meaning: str) -> T:
    """A setting that has an environment variable and no flag, as in Cluster Autoscaler."""
    return _setting(default, meaning, parity="same", variable=variable)


def _setting(default: T, meaning: str, **notes: str) -> T:
    return Field(default=default, description=meaning, json_schema_extra={**notes})
