"""Taints, hooks and pauses of ours that no controller is there to take off."""

from contextlib import suppress
from datetime import datetime

from controller.acting.cleanup.sweep import Sweep
from controller.acting.live import read
from controller.checking.conflicts import live_holder
from controller.checking.report import Finding, Report
from controller.kube.api import Api, Forbidden, Ref
from controller.kube.resources import LEASES
from controller.model.prose import counted
from controller.model.settings import Settings
from controller.runtime.release import is_capstan

REMEDY = "Start Capstan again, or run `capstan release`; `--dry-run` previews that."


async def report_traces(
    report: Report, workload: Api, management: Api, settings: Settings, now: datetime
) -> None:
    sweep = Sweep(workload, management, settings, everything=True, cluster=report.cluster or "")
    traces = await sweep.traces()
    if traces and await _may_be_running(workload, settings, now):
        report.notes.append(
            f"Capstan has traces on {counted(len(traces), 'object')}, as it does while it runs. "
            "`capstan release --dry-run` lists them."
        )
        return
    for each in traces:
        summary = f"Capstan has left {', '.join(each.names)} on it, and is not running"
        report.findings.append(Finding("TracesLeft", each.holder, summary, REMEDY))


async def _may_be_running(workload: Api, settings: Settings, now: datetime) -> bool:
    if settings.leader_elect:
        with suppress(Forbidden):
            ref = Ref(LEASES, settings.namespace, settings.leader_elect_resource_name)
            lease = await read(workload, ref)
            return bool(lease and is_capstan(live_holder(lease.document, now)))
    return True
