"""Settings of a process that serves every Cluster of a management cluster."""

import re
from typing import Annotated, ClassVar

from pydantic import AfterValidator

from controller.model.settings.section import Section, new
from controller.model.settings.values import Syntax

_KEY = r"\s*[A-Za-z0-9][\w./-]*\s*"
_VALUE = r"\s*(?:[\w.-]+\s*)?"
_TERM = rf"(?:\s*!{_KEY}|{_KEY}(?:(?:==|!=|=){_VALUE}|\s(?:in|notin)\s*\([\w.,\s-]*\)\s*)?)"


def _label_selector(text: str) -> str:
    if text and not re.fullmatch(rf"{_TERM}(?:,{_TERM})*", text, re.ASCII):
        raise ValueError("write it as for `kubectl get -l`, like env=prod,tier in (a,b).")
    return text


def _dns_label(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?", text):
        raise ValueError("use at most 63 lower-case letters, digits and inner hyphens.")
    return text


_Selector = Annotated[str, AfterValidator(_label_selector), Syntax("SELECTOR")]
_Label = Annotated[str, AfterValidator(_dns_label), Syntax("NAME")]


class FleetSettings(Section):
    title: ClassVar[str] = "Fleets"

    fleet: bool = new(
        False,
        "Connect to the management cluster alone, and autoscale each of its Clusters through "
        "that Cluster's kubeconfig Secret.",
    )
    fleet_selector: _Selector = new(
        "", "Label selector of the fleet's Clusters. Without it, every Cluster."
    )
    fleet_name: _Label = new("capstan", "Replicas with the same name share out the Clusters.")
    fleet_lease_namespace: _Label = new(
        "kube-system", "Namespace of the fleet's Leases, in the management cluster."
    )
