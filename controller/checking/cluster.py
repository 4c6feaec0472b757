"""The steps of a check, each of which needs the one before."""

import asyncio
from collections.abc import Mapping
from datetime import timedelta
from http import HTTPStatus

from controller.checking.access import denied
from controller.checking.conflicts import owners_of_replicas, report_leases
from controller.checking.features import lacking_features
from controller.checking.mistakes import mistakes
from controller.checking.observation import Blind, survey
from controller.checking.permissions import Permission, Side, for_refusals, for_templates, needed
from controller.checking.report import Connection, Finding, Report, SkippedGroup
from controller.checking.traces import report_traces
from controller.kube.api import Api, ApiError, Forbidden, Refused
from controller.kube.connections import Connections
from controller.model.clock import Clock
from controller.model.durations import format_duration
from controller.model.facts.groups import InfraKind
from controller.model.settings import Settings
from controller.observing.management import gcp
from controller.observing.versions import version_warnings
from controller.observing.watch_specs import watched_namespaces
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.templates.declared import declared_warning
from controller.status.cluster import cluster_status
from controller.status.demand import demand_status

CONTACT_SECONDS = 10


async def check_cluster(
    connections: Connections, settings: Settings, clock: Clock, limit: timedelta
) -> Report:
    report = Report()
    apis: dict[Side, Api] = {"workload": connections.workload, "management": connections.management}
    deadline = asyncio.get_running_loop().time() + limit.total_seconds()
    patience = min(CONTACT_SECONDS, limit.total_seconds())
    report.connections += await asyncio.gather(
        contact("workload", apis["workload"], connections.workload_description, patience),
        contact("management", apis["management"], connections.management_description, patience),
    )
    report.findings += [unreachable(each) for each in report.connections if each.error]
    if report.findings:
        return report
    try:
        async with asyncio.timeout_at(deadline):
            await _look(report, apis, settings, clock)
    except TimeoutError:
        summary = f"it did not end within {format_duration(limit)}"
        report.findings.append(Finding("TimedOut", "check", summary, "Raise --timeout."))
    except (Blind, ApiError) as error:
        report.findings.append(Finding("Incomplete", "check", str(error)))
    report.findings[:0] = map(missing, report.missing or ())
    return report


async def contact(side: Side, api: Api, description: str, seconds: float) -> Connection:
    try:
        async with asyncio.timeout(seconds):
            await api.discover("")
    except TimeoutError:
        return Connection(side, description, f"no answer came within {seconds:g} s")
    except ApiError as error:
        is_rejected = isinstance(error, Refused) and error.status == HTTPStatus.UNAUTHORIZED
        # Any authenticated user may ask for discovery, so a 403 means that we count as anonymous.
        if is_rejected or isinstance(error, Forbidden):
            return Connection(side, description, f"it does not accept our credentials ({error})")
        return Connection(side, description, str(error))
    return Connection(side, description)


async def _look(report: Report, apis: Mapping[Side, Api], settings: Settings, clock: Clock) -> None:
    report.missing = await denied(apis, needed(settings))
    report.notes += await version_warnings(
        apis["workload"], apis["management"], settings.capi_group
    )
    snapshot = await survey(apis["workload"], apis["management"], settings, clock)
    status, demand = cluster_status(snapshot), demand_status(snapshot.state, settings, snapshot.now)
    every = sorted([*status.groups, *status.others], key=lambda group: group.key)
    report.cluster = status.cluster
    report.groups = [group for group in every if not group.skipped]
    report.skipped = [SkippedGroup(group.key, group.skipped) for group in every if group.skipped]
    if warning := declared_warning([each.group for each in report.groups], snapshot.view, settings):
        report.notes.append(warning)
    report.missing += await denied(apis, await _templates(apis["management"], snapshot))
    report.findings += mistakes(status, [*status.problems, *demand.problems])
    groups = {each.key for each in report.groups}
    report.findings += await owners_of_replicas(apis["management"], settings, groups)
    report.findings += await lacking_features(apis["workload"], snapshot.view, report.notes)
    await report_leases(report, apis["workload"], settings, clock.now())
    await report_traces(report, apis["workload"], apis["management"], settings, clock.now())


async def _templates(management: Api, snapshot: ClusterSnapshot) -> list[Permission]:
    is_cluster_wide = watched_namespaces(snapshot.settings) == [None]
    permissions = []
    for key in sorted(snapshot.view.all(InfraKind)):
        qualified_kind, _, namespace = key.rpartition("/")
        kind, _, group = qualified_kind.partition(".")
        permissions += [
            for_templates(group, resource.plural, None if is_cluster_wide else namespace)
            for resource in await management.discover(group)
            if resource.kind == kind
        ]
        if qualified_kind == gcp.TEMPLATE_KIND:
            permissions.append(for_refusals(None if is_cluster_wide else namespace))
    return [*dict.fromkeys(permissions)]


def unreachable(connection: Connection) -> Finding:
    remedy = f"Check the address and the credentials of {connection.description}."
    return Finding("Unreachable", f"{connection.side} cluster", connection.error, remedy)


def missing(permission: Permission) -> Finding:
    return Finding(
        "PermissionMissing",
        f"{permission.side} cluster",
        f"Capstan may not {', '.join(permission.verbs)} {permission.resource}, "
        f"which it needs to {permission.feature}",
        f"Add to its {permission.role}: {permission.rule}",
    )
