"""Keeps one deeply nested object from making a list or a watch unreadable for every Cluster.

An API server accepts 10,000 levels in a free-form field, such as a Cluster's topology variables.
The decoder gives up at a tenth of that, even in a field that it only skips.
"""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import msgspec

from controller.kube.api import Query
from controller.kube.client import Client

LEVELS_KEPT = 100
"""Far more than any field that a decision depends on."""
_SPARE_LEVELS = 200
"""The decoder's limit depends on the stack, which is deeper wherever the answer is used."""
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')


class NestingLimitedClient(Client):
    async def list(self, query: Query, *, limit: int = 0, continue_token: str = "") -> bytes:
        return await _shallow(await super().list(query, limit=limit, continue_token=continue_token))

    async def watch(self, query: Query, resource_version: str) -> AsyncGenerator[bytes, None]:
        async with aclosing(super().watch(query, resource_version)) as lines:
            async for line in lines:
                yield await _shallow(line)


async def _shallow(data: bytes) -> bytes:
    padded = b"".join((b"[" * _SPARE_LEVELS, data, b"]" * _SPARE_LEVELS))
    try:
        with suppress(msgspec.DecodeError):  # Whoever reads the answer reports that.
            msgspec.json.decode(padded, type=msgspec.Raw)
    except RecursionError:
        return await asyncio.to_thread(_pruned, data)
    return data


def _pruned(data: bytes) -> bytes:
    """With null in place of whatever lies deeper than `LEVELS_KEPT`."""
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == LEVELS_KEPT + 1:
                kept += [data[start : token.start()], b"null"]
                start = len(data)
        elif token[0] in (b"]", b"}"):
            depth -= 1
            if depth == LEVELS_KEPT:
                start = token.end()
    return b"".join([*kept, data[start:]])
