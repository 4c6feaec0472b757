"""An API whose writes pass a check as they leave, so that no step can forget to make it."""

from contextlib import AbstractAsyncContextManager

from controller.kube import clearance
from controller.kube.api import Api, ApiError, Resource
from controller.kube.relay import Relay


class WritesSuspended(ApiError):
    """What a permit raises. Nothing was written."""


class GuardedApi(Relay):
    def __init__(self, api: Api, permit: clearance.Permit) -> None:
        super().__init__(api)
        self._permit = permit

    def _writing(self, resource: Resource) -> AbstractAsyncContextManager[None]:
        return clearance.required(self._permit)
