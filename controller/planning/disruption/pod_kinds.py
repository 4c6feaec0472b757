"""Which pods fit in the same places, though they be of different workloads."""

from collections.abc import Hashable

from controller.model.facts.pods import Pod
from controller.model.reason import Reason
from controller.scheduling.devices.errors import selector_error
from controller.scheduling.sandbox import Sandbox
from controller.state.view import View


class PodKinds:
    def __init__(self, view: View, sandbox: Sandbox) -> None:
        self._view = view
        self._sandbox = sandbox
        self._by_shape: dict[str, Hashable] = {}
        self._first_of_kind: dict[Hashable, str] = {}
        self._selector_errors: dict[Hashable, Reason | None] = {}

    def of(self, pod: Pod) -> Hashable:
        if pod.claims or pod.pinned or pod.own_labels or pod.device_claims:
            return self._sandbox.equivalence_key(pod)
        if pod.shape not in self._by_shape:
            shape = self._view.shapes[pod.shape]
            repelled = any(self._view.shape_index.anti_affinities.candidates(shape.labels))
            apart = shape.key if repelled or shape.pod_terms() or shape.uses_dra else ""
            rules = (
                shape.tolerations,
                shape.node_selector,
                shape.node_affinity,
                shape.rules,
                shape.features,
            )
            needs = (*sorted(shape.requests.items()), shape.host_ports, shape.disks)
            # The first such shape stands for them all, since its key is quick to hash.
            likeness = apart, rules, needs
            self._by_shape[pod.shape] = self._first_of_kind.setdefault(likeness, pod.shape)
        return self._by_shape[pod.shape]

    def selector_error(self, pod: Pod) -> Reason | None:
        if not self._view.shapes[pod.shape].uses_dra:
            return None
        if (kind := self.of(pod)) not in self._selector_errors:
            self._selector_errors[kind] = selector_error(self._sandbox, pod)
        return self._selector_errors[kind]
