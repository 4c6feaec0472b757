"""Validators for what a log holds, which may come from anyone."""

from typing import Any

from pydantic import TypeAdapter
from pydantic_core import SchemaValidator


def impatient_validator(adapter: TypeAdapter[Any]) -> SchemaValidator:
    """Gives up on a collection at its first mistake. To note them all could take gigabytes."""
    adapter.rebuild()
    return SchemaValidator(_failing_fast(adapter.core_schema))


def _failing_fast(schema: Any) -> Any:
    if type(schema) is list:
        return [*map(_failing_fast, schema)]
    if type(schema) is not dict:
        return schema
    copy = {name: _failing_fast(part) for name, part in schema.items()}
    return copy | {"fail_fast": True} if copy.get("type") in ("list", "tuple", "dict") else copy
