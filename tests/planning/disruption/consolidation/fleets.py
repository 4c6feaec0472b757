"""Small fleets with prices."""

from controller.model.events.replacement import ReplacementDecided
from controller.model.facts.groups import Declaration
from controller.planning.disruption.prospects import prospect
from controller.planning.snapshot.cluster import ClusterSnapshot
from tests.planning.disruption.sketch import GIB, Sketch
from tests.world import name_of

PRICE = "capstan.cluster.x-k8s.io/price"
EAGER = {"consolidate": True, "consolidation_cooldown": "0s"}


def priced(price):
    return {"annotations": {PRICE: str(price)}}


class Fleet(Sketch):
    def __init__(self, **settings):
        super().__init__(**EAGER | settings)

    def add_type(self, name, size, cores, price, labels=(), **fields):
        capacity = {"cpu": cores * 1000, "memory": 4 * cores * GIB}
        declaration = Declaration(capacity, labels=dict(labels))
        self.add_group(name, size, capacity, labels, price=price, declaration=declaration, **fields)

    def replacement(self):
        """The victims, and the new nodes by group, or None."""
        self.settle()
        found = self.search()
        for index, decision in enumerate(found):
            if isinstance(decision, ReplacementDecided):
                new = {name_of(each.group): len(each.nodes) for each in found[index + 1 :]}
                return sorted(victim.node for victim in decision.victims), new
        return None

    def prospect(self, node):
        return prospect(ClusterSnapshot(self.state, self.settings, self.now), node)

    def codes(self, node):
        """Of why the node stays, outermost first."""
        return [each.code for each in self.prospect(node).unfolded() if each.code != "CostsLess"]


def overpriced(price=0.5, **settings):
    """One full node, a0, whose pod would fit on a node of the cheaper group b."""
    fleet = Fleet(**settings)
    fleet.add_type("a", 1, cores=4, price=1)
    fleet.add_type("b", 0, cores=4, price=price)
    fleet.add_pods("web", "a0", cpu=3500)
    return fleet
