"""Validators for what a log holds, which may come from anyone."""

import json
from functools import cache
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import SchemaValidator

_LARGE_BYTES = 256 * 1024


@cache
def impatient_validator(adapter: TypeAdapter[Any]) -> SchemaValidator:
    """Gives up on a collection at its first mistake. To list them all could take gigabytes."""
    adapter.rebuild()
    return SchemaValidator(_failing_fast(adapter.core_schema))


def validated(adapter: TypeAdapter[Any], body: bytes) -> Any:
    """Raises ValueError or RecursionError."""
    validator = impatient_validator(adapter)
    if len(body) < _LARGE_BYTES:
        return validator.validate_json(body)
    # An error about JSON copies it for each missing field. One about objects only refers to them.
    return validator.validate_python(json.loads(body))


def _failing_fast(schema: Any) -> Any:
    if type(schema) is list:
        return [*map(_failing_fast, schema)]
    if type(schema) is not dict:
        return schema
    copy = {name: _failing_fast(part) for name, part in schema.items()}
    return copy | {"fail_fast": True} if copy.get("type") in ("list", "tuple", "dict") else copy
