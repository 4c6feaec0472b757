"""The fields of `Settings`, seen as flags."""

from dataclasses import dataclass
from typing import cast, get_args

from pydantic.fields import FieldInfo

from controller.model.settings import Settings
from controller.model.settings.section import Section
from controller.model.settings.values import Syntax


@dataclass(frozen=True, slots=True)
class SettingFlag:
    field: str
    section: str
    meaning: str
    default: str
    syntax: Syntax | None
    """None for a switch."""
    parity: str
    how: str = ""
    variable: str = ""
    """Set if the value comes from this environment variable and not from the command line."""

    @property
    def name(self) -> str:
        return self.field.replace("_", "-")

    @property
    def spelling(self) -> str:
        return self.variable or ("-" if len(self.name) == 1 else "--") + self.name


def flag_table() -> list[SettingFlag]:
    """Every setting, in the order of the reference."""
    defaults = Settings().model_dump(mode="json")
    return [
        SettingFlag(
            field,
            section.title,
            info.description or "",
            _as_text(defaults[field]),
            _syntax(info),
            **cast(dict[str, str], info.json_schema_extra),
        )
        for section in Settings.__bases__
        if issubclass(section, Section)
        for field, info in section.model_fields.items()
    ]


def _syntax(info: FieldInfo) -> Syntax | None:
    if info.annotation is bool:
        return None
    declared = [item for item in info.metadata if isinstance(item, Syntax)]
    return declared[-1] if declared else Syntax("|".join(get_args(info.annotation)))


def _as_text(value: object) -> str:
    match value:
        case bool():
            return str(value).lower()
        case float():
            return f"{value:g}"
        case list():
            return ",".join(value)
        case _:
            return str(value)
