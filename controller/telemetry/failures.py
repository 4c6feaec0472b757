"""Reads our reasons in Cluster Autoscaler's terms."""

from controller.model.reason import Reason
from controller.model.reasons.promises import TimedOut, WriteRejected

TIMEOUT, PROVIDER_ERROR, API_ERROR = "timeout", "cloudProviderError", "apiCallError"
FAILURE_CODES = (TIMEOUT, PROVIDER_ERROR, API_ERROR)


def failure_code(cause: Reason) -> str:
    if isinstance(cause, TimedOut):
        return TIMEOUT
    return API_ERROR if isinstance(cause, WriteRejected) else PROVIDER_ERROR
