"""Asks a sandbox about the pod `shop/p`, in every way that it can be asked."""

from controller.scheduling.sandbox import Sandbox
from tests.scheduling.manifests import view_of


def blocker_of(*manifests, node="n"):
    view = view_of(*manifests)
    sandbox, pod = Sandbox(view), view.pods["shop/p"]
    reason = sandbox.blocker(pod, node)
    assert (sandbox.first_fit(pod, [node]) == node) == (reason is None)
    assert sandbox.fill([pod], node) == (reason is None)
    return reason


def table(rows):
    """Arguments for `parametrize` from `{title: (objects, expected)}`."""
    return {"argnames": ("objects", "expected"), "argvalues": rows.values(), "ids": list(rows)}
