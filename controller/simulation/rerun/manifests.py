"""From facts back to objects that would be observed as those facts."""

import csv
import io
import json
from collections.abc import Iterable
from datetime import datetime

from controller.kube.api import Json
from controller.model.facts.groups import Priorities
from controller.model.facts.machines import DrainRule, ScopedSelector
from controller.model.facts.pods import FOREVER, DaemonSet, Pod, Shape
from controller.model.facts.prices import Prices
from controller.model.facts.selectors import (
    Amounts,
    NodeTerm,
    PodTerm,
    Requirement,
    Selector,
    Spread,
    Taint,
)
from controller.model.names import DO_NOT_DISRUPT
from controller.model.quantities import format_amount
from controller.observing.annotations.table import ANNOTATIONS
from controller.observing.workload import prices
from controller.observing.workload.pod_spec import EVICT_DAEMON, SAFE_TO_EVICT, SCALE_UP_DELAY
from controller.simulation.documents import merge

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def quantities(amounts: Amounts) -> dict[str, str]:
    return {name: format_amount(name, amount) for name, amount in amounts.items()}


def taint_document(taint: Taint) -> Json:
    return merge({"key": taint.key, "effect": taint.effect}, {"value": taint.value or None})


def selector_document(selector: Selector | None) -> Json | None:
    return None if selector is None else {"matchExpressions": _expressions(selector.requirements)}


def pod_template(shape: Shape, also_needs: tuple[Requirement, ...] = ()) -> Json:
    """`also_needs` narrows the nodes on which it may run."""
    requests = quantities({name: n for name, n in shape.requests.items() if name != "pods"})
    ports = [
        {"hostPort": port.port, "protocol": port.protocol, "hostIP": port.address}
        for port in shape.host_ports
    ]
    spec = {
        "containers": [{"name": "main", "resources": {"requests": requests}, "ports": ports}],
        "tolerations": [
            {"key": each.key, "operator": each.operator, "value": each.value, "effect": each.effect}
            for each in shape.tolerations
        ],
        "priority": shape.priority,
        "preemptionPolicy": None if shape.preempts else "Never",
        "terminationGracePeriodSeconds": shape.grace_seconds,
        "volumes": [{"name": name, "emptyDir": {}} for name in shape.local_volumes],
        "affinity": {
            "nodeAffinity": {_REQUIRED: _node_selector(shape, also_needs)},
            "podAffinity": {_REQUIRED: [*map(_pod_term, shape.affinity)]},
            "podAntiAffinity": {_REQUIRED: [*map(_pod_term, shape.anti_affinity)]},
        },
        "topologySpreadConstraints": [*map(_spread, shape.spread)],
    }
    delay_seconds = shape.scale_up_delay_seconds
    annotations = {
        SAFE_TO_EVICT: shape.safe_to_evict,
        EVICT_DAEMON: None if shape.evict_daemon is None else str(shape.evict_daemon).lower(),
        SCALE_UP_DELAY: f"{delay_seconds}s" if delay_seconds else None,
    }
    metadata = {"labels": dict(shape.labels), "annotations": annotations}
    return merge({}, {"metadata": metadata, "spec": spec})


def pod_annotations(pod: Pod, started: datetime) -> dict[str, str]:
    """Those that are not in its shape. A protection lasts for what was left of it at `started`."""
    notes = {ANNOTATIONS["deletion_cost"].key: str(pod.deletion_cost)} if pod.deletion_cost else {}
    if (until := pod.protected_until) and until > started:
        seconds = round((until - started).total_seconds())
        notes[DO_NOT_DISRUPT] = "true" if until == FOREVER else f"{seconds}s"
    return notes


def daemon_set_spec(daemon_set: DaemonSet) -> Json:
    critical = {"priorityClassName": "system-node-critical" if daemon_set.critical else None}
    return {"template": merge(pod_template(daemon_set.shape), {"spec": critical})}


def drain_rule_spec(rule: DrainRule) -> Json:
    def scoped(selectors: tuple[ScopedSelector, ...], scope: str) -> list[Json]:
        return [
            {"selector": selector_document(each.own), scope: selector_document(each.scope)}
            for each in selectors
        ]

    return {
        "drain": {"behavior": rule.behavior},
        "machines": scoped(rule.machines, "clusterSelector"),
        "pods": scoped(rule.pods, "namespaceSelector"),
    }


def priorities_data(priorities: Priorities) -> Json:
    # JSON is YAML too.
    return {"priorities": json.dumps({str(rank): names for rank, names in priorities.tiers})}


def prices_data(fact: Prices) -> Json:
    """A malformed price is left empty, which is malformed too."""
    text = io.StringIO()
    rows = ((row.instance_type, row.capacity_type, row.zone, row.amount) for row in fact.rows)
    csv.writer(text).writerows([prices.COLUMNS, *rows])
    return {prices.KEY: text.getvalue()}


def _expressions(requirements: Iterable[Requirement]) -> list[Json]:
    return [
        {"key": each.key, "operator": each.operator, "values": list(each.values)}
        for each in requirements
    ]


def _node_selector(shape: Shape, also_needs: tuple[Requirement, ...]) -> Json | None:
    always = (*shape.node_selector.requirements, *also_needs)
    if not always and not shape.node_affinity:
        return None
    terms = [
        {
            "matchExpressions": _expressions((*term.labels.requirements, *always)),
            "matchFields": _expressions(term.fields.requirements),
        }
        for term in shape.node_affinity or (NodeTerm(),)
    ]
    return {"nodeSelectorTerms": terms}


def _pod_term(term: PodTerm) -> Json:
    selectors = {
        "labelSelector": selector_document(term.selector),
        "namespaceSelector": selector_document(term.namespace_selector),
    }
    return merge({"topologyKey": term.topology_key, "namespaces": list(term.namespaces)}, selectors)


def _spread(spread: Spread) -> Json:
    constraint = {
        "topologyKey": spread.term.topology_key,
        "maxSkew": spread.max_skew,
        "minDomains": spread.min_domains,
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeAffinityPolicy": "Honor" if spread.honors_affinity else "Ignore",
        "nodeTaintsPolicy": "Honor" if spread.honors_taints else "Ignore",
    }
    return merge(constraint, {"labelSelector": selector_document(spread.term.selector)})
