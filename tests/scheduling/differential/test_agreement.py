"""Our verdict on every pod and node against that of the real kube-scheduler."""

import math
import os
from collections import Counter
from functools import partial

import pytest

from controller.model.reasons import fit
from controller.scheduling.sandbox import Sandbox
from tests.scheduling.differential import referee
from tests.scheduling.differential.draft import PROBES
from tests.scheduling.differential.generator import THEMES, generate
from tests.scheduling.manifests import view_of
from tests.testbed.control_plane import ControlPlane

pytestmark = pytest.mark.testbed

CASES = int(os.environ.get("CAPSTAN_TEST_FIT_CASES", 680))
SEED = os.environ.get("CAPSTAN_TEST_FIT_SEED", "1")
CLUSTERS_AT_ONCE = 5 * len(THEMES)
LEAST_OF_EACH_VERDICT = 10

FILTER_OF_REASON = {
    fit.NotEnough: "resources",
    fit.ResourceNotListed: "resources",
    fit.NodeCordoned: "cordon",
    fit.TaintNotTolerated: "taints",
    fit.PinnedElsewhere: "node selection",
    fit.MatchesNoNode: "node selection",
    fit.HostPortTaken: "host ports",
    fit.NoAffinityPeer: "pod affinity",
    fit.SkewTooHigh: "spread",
    fit.DiskInUse: "disk conflicts",
    fit.AttachLimitReached: "attach limits",
    fit.NoVolumeAvailable: "free volumes",
    fit.NoStorageCapacity: "storage capacity",
    fit.ClaimProvisionedElsewhere: "selected node",
    fit.ClaimUnusable: "claim states",
    fit.ClaimInUse: "single-pod claims",
}
FILTER_OF_ASKER = {
    "the pod's node": "node selection",
    "the pod's topology spread": "spread",
    "the pod's pod affinity": "pod affinity",
    "storage class": "allowed topologies",
    "the zone label of": "volume zones",
    "volume": "volume affinity",
}
FILTERS = sorted(
    {*FILTER_OF_REASON.values(), *FILTER_OF_ASKER.values()}
    | {"anti-affinity", "anti-affinity of others"}
)


def filter_of(reason):
    if isinstance(reason, fit.AntiAffinityConflict):
        return "anti-affinity" if reason.own_rule else "anti-affinity of others"
    if isinstance(reason, fit.LabelMissing | fit.LabelMismatch):
        return next(v for k, v in FILTER_OF_ASKER.items() if reason.needed_by.startswith(k))
    return FILTER_OF_REASON[type(reason)]


class Comparison:
    def __init__(self):
        self.disagreements = []
        self.passed, self.refused = Counter(), Counter()
        self.pods = self.pairs = 0

    def add(self, drafts, view, verdicts):
        sandbox = Sandbox(view)
        for draft in drafts:
            for key, exercised in draft.exercised.items():
                pod, (feasible, message) = view.pods[key], verdicts[key]
                self.pods += 1
                found = set(iter(partial(sandbox.first_fit, pod, iter(view.nodes)), None))
                if found != feasible:
                    self.disagreements.append(
                        f"{key}: we say {sorted(found)}, it says {sorted(feasible)}: {message}"
                    )
                for name in (node["metadata"]["name"] for node in draft.nodes):
                    self.pairs += 1
                    reason = sandbox.blocker(pod, name)
                    if (reason is None) != (name in feasible):
                        self.disagreements.append(f"{key} on {name}: we say {reason}")
                    elif reason is None:
                        self.passed.update(exercised)
                    else:
                        self.refused[filter_of(reason)] += 1

    def __str__(self):
        rows = [f"{name:24}{self.passed[name]:8}{self.refused[name]:8}" for name in FILTERS]
        totals = f"{self.pods} pods, {self.pairs} pairs, {len(self.disagreements)} disagreements"
        return "\n".join([f"seed {SEED}: {totals}", f"{'':24}    fits refused", *rows])


async def test_every_verdict_is_that_of_the_real_scheduler(tmp_path):
    comparison, clusters = Comparison(), range(math.ceil(CASES / PROBES))
    async with (
        ControlPlane(tmp_path, scheduler=False, controllers=False) as plane,
        plane.connect() as api,
    ):
        for start in clusters[::CLUSTERS_AT_ONCE]:
            await plane.reset()
            drafts = [generate(SEED, n) for n in clusters[start : start + CLUSTERS_AT_ONCE]]
            stored = await referee.install(api, [m for draft in drafts for m in draft.objects()])
            comparison.add(drafts, view_of(*stored), await referee.verdicts(plane, api))

    print(comparison)
    assert not comparison.disagreements, "\n".join(comparison.disagreements[:40])
    rarest = {name: min(comparison.passed[name], comparison.refused[name]) for name in FILTERS}
    assert {name: n for name, n in rarest.items() if n < LEAST_OF_EACH_VERDICT} == {}
