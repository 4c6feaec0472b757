"""A small random cluster in the making. Many can share one API server."""

from tests.scheduling import manifests as m

# The API server gives every new Node this taint, and no controller runs to take it off.
_NOT_READY = {"key": "node.kubernetes.io/not-ready", "operator": "Exists"}
_RESIDENTS = 7
PROBES = 8


class Draft:
    def __init__(self, name, rng):
        self.name, self.rng = name, rng
        self.namespaces = [f"{name}-main", f"{name}-other"]
        self.zone_key, self.rack_key = f"{name}.test/zone", f"{name}.test/rack"
        self.nodes = [self._node(f"{name}-n{n}") for n in range(rng.randint(3, 5))]
        self.residents = [self._pod(f"r{n}", self.node_name()) for n in range(_RESIDENTS)]
        self.probes = [self._pod(f"p{n}", "") for n in range(PROBES)]
        self.pods = self.residents + self.probes
        self.others = [
            m.manifest("Namespace", namespace, metadata={"labels": {"team": self.pick("x", "y")}})
            for namespace in self.namespaces
        ]
        self.exercised = {self.key(probe): set() for probe in self.probes}
        """For each probe, the filters that have something to judge."""

    def objects(self):
        return self.others + self.nodes + self.pods

    def pick(self, *choices):
        return self.rng.choice(choices)

    def chance(self, probability):
        return self.rng.random() < probability

    def some(self, items, probability):
        return [item for item in items if self.chance(probability)]

    def maybe(self, probability, **fields):
        return {name: value for name, value in fields.items() if self.chance(probability)}

    def node_name(self):
        return self.rng.choice(self.nodes)["metadata"]["name"]

    def app(self):
        return f"{self.name}-{self.pick('web', 'db')}"

    def add(self, manifest):
        self.others.append(manifest)
        return manifest["metadata"]["name"]

    def fresh_name(self):
        return f"{self.name}-o{len(self.others)}"

    def exercise(self, pod, *filters):
        self.exercised.get(self.key(pod), set()).update(filters)

    @staticmethod
    def key(pod):
        return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"

    def _node(self, name):
        labels = {"cluster": self.name, **self.maybe(0.7, disk=self.pick("ssd", "hdd"))}
        for key, values in ((self.zone_key, "abc"), (self.rack_key, "12")):
            if self.chance(0.9):
                labels[key] = self.pick(*values)
        return m.node(name, labels)

    def _pod(self, name, on):
        labels = {"app": self.app(), **self.maybe(0.7, track=self.pick("old", "new"))}
        if self.chance(0.3):
            labels["apps.kubernetes.io/pod-index"] = self.pick("0", "1")
        return m.pod(
            f"{self.name}-{name}",
            on,
            labels,
            namespace=self.namespaces[self.chance(0.2)],
            metadata={"deletionTimestamp": m.LATER} if on and self.chance(0.12) else {},
            nodeSelector={"cluster": self.name},
            tolerations=[_NOT_READY],
            affinity={},
            volumes=[],
        )
