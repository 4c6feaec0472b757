"""An API whose writes pass a check as they leave, so that no step can forget to make it."""

from contextlib import AbstractAsyncContextManager

from controller.kube import write_permit
from controller.kube.api import Api, ApiError, Resource
from controller.kube.forwarding import ForwardingApi
from controller.kube.multi_lease import LeaderElector


class WritesSuspended(ApiError):
    """What a permit raises. Nothing was written."""


def lease_permit(lease: LeaderElector | None) -> float | None:
    if lease and not lease.held:
        raise WritesSuspended("we do not hold the Lease")
    return lease.seconds_left if lease else None


class GuardedApi(ForwardingApi):
    def __init__(self, api: Api, permit: write_permit.Permit) -> None:
        super().__init__(api)
        self._permit = permit

    def _writing(self, resource: Resource) -> AbstractAsyncContextManager[None]:
        return write_permit.required(self._permit)
