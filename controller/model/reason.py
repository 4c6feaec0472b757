"""Typed reasons: the evidence for a decision, from which its prose is rendered."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVarTuple, dataclass_transform

from pydantic import ConfigDict, GetCoreSchemaHandler, TypeAdapter
from pydantic_core import CoreSchema, core_schema

from controller.model.validation import impatient_validator

if TYPE_CHECKING:
    from dataclasses import Field

Arguments = TypeVarTuple("Arguments")


@dataclass_transform(frozen_default=True)
class _FrozenDataclass(type):
    """Does for every subclass what `@dataclass(frozen=True, slots=True)` would."""

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> type:
        plain: type = super().__new__(cls, name, bases, body)
        # To add the slots, dataclass() builds the class a second time, and so comes back here.
        return plain if "__slots__" in body else dataclass(frozen=True, slots=True)(plain)


class Reason(metaclass=_FrozenDataclass):
    """A subclass in controller/model/reasons/ lists its fields and explains them. That is all.

    The log holds a reason as its fields plus `code`, whichever module defines it.
    """

    __slots__ = ()
    __pydantic_config__ = ConfigDict(extra="forbid")
    __dataclass_fields__: ClassVar[dict[str, "Field[Any]"]]

    by_code: ClassVar[dict[str, type["Reason"]]] = {}

    node_failure: ClassVar[Literal["unready", "gone", "never started"] | None] = None
    """Set by a motive for removing a node that does not work. Events and metrics go by it."""

    def __init_subclass__(cls) -> None:
        # Each class is built twice, so only another module's is a clash.
        earlier = Reason.by_code.get(cls.__name__, cls)
        if earlier.__module__ != cls.__module__:
            raise TypeError(f"Reason {cls.__name__} is already defined in {earlier.__module__}.")
        Reason.by_code[cls.__name__] = cls

    @property
    def code(self) -> str:
        return type(self).__name__

    def explain(self) -> str:
        """A clause in lower case and without a full stop, to follow "because"."""
        raise NotImplementedError

    def remedy(self) -> str:
        """A sentence that says what would change the answer; empty if only waiting would."""
        return ""

    def gist(self) -> tuple[str, ...]:
        """What must differ for a blocker to be logged again: the kinds, not their numbers."""
        return (self.code, *(code for cause in self.causes() for code in cause.gist()))

    def is_news(self, logged: "Reason | None") -> bool:
        """Whether it is worth logging, given the reason that was last logged in its place."""
        return logged is None or not (self == logged or self.gist() == logged.gist())

    def causes(self) -> Iterator["Reason"]:
        """The reasons that this one holds."""
        for field in fields(self):
            value = getattr(self, field.name)
            for item in value if isinstance(value, tuple) else (value,):
                if isinstance(item, Reason):
                    yield item

    def unfolded(self) -> Iterator["Reason"]:
        """This reason and all that it holds, outermost first."""
        yield self
        for cause in self.causes():
            yield from cause.unfolded()

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        if cls is not Reason:
            return handler(source)
        return core_schema.no_info_plain_validator_function(
            _load, serialization=core_schema.plain_serializer_function_ser_schema(_dump)
        )


def first_blocker(
    rules: Iterable[Callable[[*Arguments], Reason | None]], *arguments: *Arguments
) -> Reason | None:
    """Asks a table of rules in order. The first reason is the one that the user is told."""
    for rule in rules:
        if reason := rule(*arguments):
            return reason
    return None


@cache
def _adapter(code: str) -> TypeAdapter[Reason]:
    return TypeAdapter(Reason.by_code[code])


def _dump(reason: Reason) -> dict[str, Any]:
    return {"code": reason.code, **_adapter(reason.code).dump_python(reason, mode="json")}


def _load(value: object) -> Reason:
    if isinstance(value, Reason):
        return value
    code = value.get("code") if isinstance(value, dict) else None
    if not isinstance(value, dict) or not isinstance(code, str) or code not in Reason.by_code:
        raise ValueError(f"unknown reason {str(code)[:80]!r}")
    rest = {name: field for name, field in value.items() if name != "code"}
    reason: Reason = impatient_validator(_adapter(code)).validate_python(rest)
    return reason
