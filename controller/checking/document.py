"""A report as JSON. Fields may be added here, never renamed or removed."""

from dataclasses import asdict

from controller.audit.documents import Document, reason_document
from controller.checking.permissions import Permission
from controller.checking.report import Report
from controller.model.facts.selectors import Amounts
from controller.model.quantities import format_amount
from controller.model.reason import Reason
from controller.status.groups import GroupStatus
from controller.status.templates import NextNode


def report_document(report: Report) -> Document:
    return {
        "ok": not report.findings,
        "connections": [asdict(connection) for connection in report.connections],
        "missing_permissions": report.missing and [*map(_permission, report.missing)],
        "cluster": report.cluster,
        "groups": report.groups and [*map(_group, report.groups)],
        "assumes_prices": report.assumes_prices,
        "skipped": [
            {"group": key, "reason": reason_document(reason)}
            for key, reason in report.skipped.items()
        ],
        "findings": [asdict(finding) for finding in report.findings],
        "notes": report.notes,
    }


def template_document(node: NextNode) -> Document:
    return {
        "source": reason_document(node.source),
        "allocatable": _quantities(node.allocatable),
        "labels": dict(sorted(node.labels.items())),
        "taints": [str(taint) for taint in node.taints],
        "resident_pods": node.daemon_pods,
        "resident_requests": _quantities(node.daemon_requests),
    }


def _quantities(amounts: Amounts) -> dict[str, str]:
    return {name: format_amount(name, amount) for name, amount in sorted(amounts.items())}


def _group(found: GroupStatus) -> Document:
    return {
        "group": found.key,
        "replicas": found.replicas,
        "minimum": found.group.minimum,
        "maximum": found.group.maximum,
        "priority": found.priority,
        "price": None if isinstance(found.price, Reason) else found.price,
        "no_price": reason_document(found.price) if isinstance(found.price, Reason) else None,
        "blocker": found.growth_blocker and reason_document(found.growth_blocker),
        "template": found.template and template_document(found.template),
    }


def _permission(permission: Permission) -> Document:
    return {
        "side": permission.side,
        "feature": permission.feature.name.lower(),
        "namespace": permission.namespace,
        "rule": {
            "apiGroups": [permission.group],
            "resources": [permission.resource],
            **({"resourceNames": [permission.name]} if permission.name else {}),
            "verbs": list(permission.verbs),
        },
    }
