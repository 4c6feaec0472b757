"""The options of a pod that no story of the demo uses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from controller.kube.api import Json
from controller.simulation import names
from controller.simulation.documents import merge
from controller.simulation.pod_design import PodDesign


@dataclass(frozen=True, slots=True, kw_only=True)
class DetailedPodDesign(PodDesign):
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    spread_over: str = ""
    """A topology key, for a hard spread with a skew of 1."""
    one_per: str = ""
    """A topology key, for required anti-affinity among these pods."""
    claims: Sequence[str] = ()
    start_seconds: float = 0
    run_seconds: float = 0
    """After this long the pod succeeds. Zero runs for ever."""
    stop_seconds: float = 0
    spec: Json = field(default_factory=dict)
    """A merge patch for whatever else the pod's spec needs."""

    def template(self) -> Json:
        timings = {
            names.POD_START_SECONDS: self.start_seconds,
            names.POD_RUN_SECONDS: self.run_seconds,
            names.POD_STOP_SECONDS: self.stop_seconds,
        }
        annotations = {key: str(seconds) for key, seconds in timings.items() if seconds}
        # A dataclass with slots cannot use a bare super().
        basic = PodDesign.template(self)
        return {
            "metadata": {
                "labels": {**basic["metadata"]["labels"], **self.labels},
                "annotations": {**annotations, **self.annotations} or None,
            },
            "spec": merge(basic["spec"] | self._placement(), self.spec),
        }

    def _placement(self) -> Json:
        spec, peers = {}, {"labelSelector": self.selector()}
        if self.claims:
            spec["volumes"] = [
                {"name": claim, "persistentVolumeClaim": {"claimName": claim}}
                for claim in self.claims
            ]
        if self.spread_over:
            hard = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
            spec["topologySpreadConstraints"] = [{"topologyKey": self.spread_over, **hard, **peers}]
        if self.one_per:
            terms = [{"topologyKey": self.one_per, **peers}]
            required = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
            spec["affinity"] = {"podAntiAffinity": required}
        return spec
