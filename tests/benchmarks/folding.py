"""A state made from documents by the real decoders and the real fold, without log or server."""

from datetime import UTC, datetime

import msgspec

from controller.model.event import Entry
from controller.model.events.lifecycle import ControllerStarted, Scope, ViewSynced
from controller.model.facts.groups import InfraKind
from controller.model.facts.pods import Shape
from controller.model.settings import Settings
from controller.observing import watch_specs
from controller.observing.discovery import Discovery
from controller.planning.plan import plan
from controller.simulation import kinds
from controller.state.state import State
from tests.benchmarks.manifests import NAMESPACE
from tests.benchmarks.measuring import Stopwatch

NOW = datetime(2030, 1, 1, tzinfo=UTC)


class Folded:
    def __init__(self, objects, **settings):
        self.settings = Settings(**settings)
        self.state = State()
        nowhere = Discovery(None, kinds.CLUSTER_API)
        templates = watch_specs.template_spec(
            nowhere, f"{kinds.INFRA_TEMPLATES.kind}.{kinds.INFRASTRUCTURE}", NAMESPACE
        )
        others = (
            *watch_specs.workload_specs(self.settings),
            *watch_specs.cluster_api_specs(nowhere, self.settings),
        )
        self._feeds = {kinds.INFRA_TEMPLATES.kind: templates} | {f.kind: f for f in others}
        self.log(ControllerStarted("benchmark", self.settings), InfraKind(templates.name, ""))
        self.observe(objects)
        self.log(ViewSynced())
        while self.plan(Scope.GROWTH)[0].decisions:
            pass

    def observe(self, objects):
        for resource, document in objects:
            for fact in reversed(self._feeds[resource.kind].decode(msgspec.json.encode(document))):
                if not (isinstance(fact, Shape) and fact.key in self.state.view.shapes):
                    self.log(fact)

    def log(self, *events):
        for event in events:
            self.state.apply(Entry(self.state.ledger.position + 1, NOW, event))

    def plan(self, scope, cursor=0, scanned=None):
        """One pass, whose decisions are folded, and the CPU seconds that planning it took."""
        with Stopwatch() as watch:
            result = plan(self.state, self.settings, NOW, scope, cursor, scanned)
        self.log(*result.decisions)
        return result, watch.cpu
