"""Which groups' empty nodes can run which pods, remembered from one pass to the next.

A pod that no group can take may wait for weeks. Trying it on every group in every pass would cost
shapes times groups each time, so an answer is kept until the shape or the template changes.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from controller.model.facts.pods import Pod, Shape
from controller.model.reason import Reason
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.templates.template import Template
from controller.scheduling.sandbox import Sandbox

NEW_NODE = "new:"
"""No real node has a colon in its name."""


@dataclass(slots=True)
class _Row:
    shape: Shape
    answers: dict[str, Reason | None] = field(default_factory=dict)
    """By group."""


@dataclass(slots=True)
class _Memo:
    templates: dict[str, object] = field(default_factory=dict)
    rows: dict[tuple[str, str], _Row] = field(default_factory=dict)
    """By shape, and the node that the pod is pinned to."""
    examples: dict[tuple[str, ...], Reason] = field(default_factory=dict)
    """By gist. The rows share these, and so stay small."""


class Misfits:
    """Rules between pods are left out: these answers hold wherever other pods go."""

    def __init__(
        self, snapshot: ClusterSnapshot, sandbox: Sandbox, templates: Mapping[str, Template]
    ) -> None:
        self._snapshot = snapshot
        self._sandbox = sandbox
        self._templates = templates
        self._known: dict[Hashable, Mapping[str, Reason | None]] = {}
        self._memo = memo = snapshot.state.memo(_Memo)
        offers = {key: _offer(template) for key, template in templates.items()}
        changed = [key for key, offer in memo.templates.items() if offers.get(key) != offer]
        for key, row in [*memo.rows.items()]:
            if snapshot.view.shapes.get(key[0]) is not row.shape:
                del memo.rows[key]
            for group in changed:
                row.answers.pop(group, None)
        memo.templates = offers

    def of(self, pod: Pod) -> Mapping[str, Reason | None]:
        """By group, None or a reason of the right kind. Its figures may be another pod's."""
        likeness = self._sandbox.equivalence_key(pod)
        if likeness not in self._known:
            answers = self._without_claims(pod)
            if pod.claims:
                answers = {key: found or self.exactly(pod, key) for key, found in answers.items()}
            self._known[likeness] = answers
        return self._known[likeness]

    def exactly(self, pod: Pod, group: str) -> Reason | None:
        if not pod.claims:
            return self._showroom.local_blocker(pod, NEW_NODE + group)
        # What a claim can get depends on the pods that have been placed.
        start = self._sandbox.mark()
        name = self._templates[group].add_to(self._sandbox, NEW_NODE + group)
        reason = self._sandbox.local_blocker(pod, name)
        self._sandbox.rollback(start)
        return reason

    def _without_claims(self, pod: Pod) -> Mapping[str, Reason | None]:
        fresh = _Row(self._snapshot.view.shapes[pod.shape])
        answers = self._memo.rows.setdefault((pod.shape, pod.pinned), fresh).answers
        if len(answers) < len(self._templates):
            bare, examples = replace(pod, claims=(), ephemeral_claims=()), self._memo.examples
            for group in self._templates.keys() - answers.keys():
                reason = self.exactly(bare, group)
                answers[group] = reason and examples.setdefault(reason.gist(), reason)
        return answers

    @cached_property
    def _showroom(self) -> Sandbox:
        """An empty node of each group."""
        sandbox = Sandbox(self._snapshot.view)
        for key, template in self._templates.items():
            template.add_to(sandbox, NEW_NODE + key)
        return sandbox


def _offer(template: Template) -> object:
    """All that the filters read. Its node is dated anew in each pass."""
    node = template.node
    about_node = node.labels, node.taints, node.allocatable, node.cordoned
    return about_node, template.daemon_pods, template.volume_limits
