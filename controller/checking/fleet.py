"""A check of a fleet: first of what all its Clusters need, then of each."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from datetime import timedelta

from controller.audit.documents import Document
from controller.checking.access import denied
from controller.checking.cluster import CONTACT_SECONDS, check_cluster, contact
from controller.checking.document import report_document
from controller.checking.permissions import needed_by_fleet
from controller.checking.report import (
    Connection,
    Finding,
    Report,
    incomplete,
    missing,
    timed_out,
    unreachable,
)
from controller.fleet.cluster_access import ClusterAccess
from controller.fleet.clusters import ClusterLister, FleetCluster
from controller.fleet.context import FleetContext
from controller.fleet.overrides import settings_for
from controller.kube.access import ConnectionConfigError
from controller.kube.api import ApiError

CLUSTERS_AT_ONCE = 10


@dataclass(slots=True)
class FleetReport:
    common: Report = field(default_factory=Report)
    clusters: dict[str, Report] = field(default_factory=dict)

    @property
    def has_findings(self) -> bool:
        return any(report.findings for report in (self.common, *self.clusters.values()))

    def document(self) -> Document:
        clusters = [report_document(each) | {"cluster": key} for key, each in self.clusters.items()]
        return report_document(self.common) | {"ok": not self.has_findings, "clusters": clusters}


async def check_fleet(context: FleetContext, limit: timedelta) -> FleetReport:
    """The limit is for each Cluster, so that a slow one costs no other its report."""
    report, members = FleetReport(), []
    try:
        async with asyncio.timeout(limit.total_seconds()):
            members = await _check_common(context, report.common)
    except TimeoutError:
        report.common.findings.append(timed_out(limit))
    except ApiError as error:
        report.common.findings.append(incomplete(error))
    turns = asyncio.Semaphore(CLUSTERS_AT_ONCE)

    async def in_turn(member: FleetCluster) -> tuple[str, Report]:
        async with turns:
            return member.key, await _check_member(context, member, limit)

    report.clusters.update(await asyncio.gather(*map(in_turn, members)))
    return report


async def _check_common(context: FleetContext, report: Report) -> list[FleetCluster]:
    line, settings = context.management, context.settings
    connection = await contact("management", line.api, line.description, CONTACT_SECONDS)
    report.connections.append(connection)
    if connection.error:
        report.findings.append(unreachable(connection))
        return []
    report.missing = await denied({"management": line.api}, needed_by_fleet(settings))
    report.findings += map(missing, report.missing)
    members = await ClusterLister(context).read_members()
    if not members:
        remedy = "Check --fleet-selector and --node-group-auto-discovery."
        report.findings.append(Finding("NoClusters", "fleet", "no Cluster is selected", remedy))
    # Each Cluster would only report the same lack again.
    return [] if report.missing else sorted(members, key=lambda member: member.key)


async def _check_member(context: FleetContext, member: FleetCluster, limit: timedelta) -> Report:
    settings, mistakes = settings_for(member, context.settings)
    access, subject = ClusterAccess(context, member, None), f"Cluster {member.key}"
    try:
        async with AsyncExitStack() as stack:
            async with asyncio.timeout(limit.total_seconds()):
                apis = await stack.enter_async_context(access.connected())
            report = await check_cluster(apis, settings, context.clock, limit)
    except TimeoutError:
        report = Report(findings=[timed_out(limit)])
    except ConnectionConfigError as error:
        report = Report(findings=[Finding("SecretUnusable", subject, str(error))])
    except ApiError as error:
        connection = Connection("workload", str(access.secret), str(error))
        report = Report([connection], findings=[unreachable(connection)])
    remedy = "The Cluster is not autoscaled until this is corrected."
    report.findings[:0] = (Finding("BadAnnotation", subject, each, remedy) for each in mistakes)
    return report
