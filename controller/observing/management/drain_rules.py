"""MachineDrainRules to facts."""

from typing import Literal

from controller.model.facts.machines import DrainRule, ScopedSelector
from controller.model.facts.selectors import Selector
from controller.observing.wire import ObjectMeta, RawJson, Wire, read
from controller.observing.workload.selectors import LabelSelector, label_selector


class _Scoped(Wire, frozen=True):
    selector: LabelSelector | None = None
    cluster_selector: LabelSelector | None = None
    namespace_selector: LabelSelector | None = None

    def fact(self) -> ScopedSelector:
        # Here a missing selector matches everything, unlike in most of Kubernetes.
        own = label_selector(self.selector)
        scope = label_selector(self.cluster_selector or self.namespace_selector)
        return ScopedSelector(own or Selector(), scope or Selector())


class _Drain(Wire, frozen=True):
    behavior: Literal["Drain", "Skip", "WaitCompleted"]
    order: int = 0


class _Spec(Wire, frozen=True):
    drain: _Drain
    machines: tuple[_Scoped, ...] = ()
    pods: tuple[_Scoped, ...] = ()


class _Rule(Wire, frozen=True):
    metadata: ObjectMeta
    spec: _Spec


def decode_drain_rule(raw: RawJson) -> DrainRule:
    source = read(raw, _Rule)
    return DrainRule(
        key=source.metadata.key,
        behavior=source.spec.drain.behavior,
        machines=tuple(entry.fact() for entry in source.spec.machines),
        pods=tuple(entry.fact() for entry in source.spec.pods),
        order=source.spec.drain.order,
    )
