"""Asks the API servers what we may do. An access review stores nothing."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import replace

from controller.checking.permissions import Permission, Side
from controller.kube.api import Api
from controller.kube.resources import ACCESS_REVIEWS


async def denied(apis: Mapping[Side, Api], permissions: Iterable[Permission]) -> list[Permission]:
    """Each permission that is lacking, with only the verbs that are. Raises `ApiError`."""
    lacking = await asyncio.gather(*(_lacking(apis[each.side], each) for each in permissions))
    return [permission for permission in lacking if permission.verbs]


async def _lacking(api: Api, permission: Permission) -> Permission:
    verbs = [verb for verb in permission.verbs if not await _allows(api, permission, verb)]
    return replace(permission, verbs=tuple(verbs))


async def _allows(api: Api, permission: Permission, verb: str) -> bool:
    resource, _, subresource = permission.resource.partition("/")
    asked = {
        "verb": verb,
        "group": permission.group,
        "resource": resource,
        "subresource": subresource,
        "namespace": permission.namespace or "",
        "name": permission.name,
    }
    review = await api.create(ACCESS_REVIEWS, {"spec": {"resourceAttributes": asked}})
    return bool(review.get("status", {}).get("allowed"))
