"""Groups that come from a ClusterClass. It takes Cluster API's own manager."""

from dataclasses import replace
from itertools import count

from controller.kube.api import Query, Resource
from controller.simulation import kinds, names
from controller.simulation.documents import annotations_of, dig, merge, nest
from controller.simulation.reconciling import Model
from tests.simulator.groups import DetailedGroupDesign
from tests.simulator.scenario import Scenario


def _kind(group, kind):
    return Resource(group, "v1beta2", kind, f"{kind.lower()}s")


CLASSES = replace(_kind(kinds.CLUSTER_API, "ClusterClass"), plural="clusterclasses")
CLUSTER_TEMPLATES = _kind(kinds.INFRASTRUCTURE, "SimulatedClusterTemplate")
CONTROL_PLANE_TEMPLATES = _kind(kinds.CONTROL_PLANES.group, "SimulatedControlPlaneTemplate")
BOOTSTRAP_TEMPLATES = _kind("bootstrap.cluster.x-k8s.io", "SimulatedConfigTemplate")
BOOTSTRAP_CONFIGS = _kind("bootstrap.cluster.x-k8s.io", "SimulatedConfig")
CLASS_KINDS = (CLUSTER_TEMPLATES, CONTROL_PLANE_TEMPLATES, BOOTSTRAP_TEMPLATES, BOOTSTRAP_CONFIGS)

_VERSION = "v1.34.0"
_APPLIED = "example.com/applied"
_AS_NAMED = {"template": "{{ .cluster.name }}"}


def _template(resource, name):
    return {
        "templateRef": {"apiVersion": resource.api_version, "kind": resource.kind, "name": name}
    }


class ClassScenario(Scenario):
    """It has one group at most, as each change replaces the lists of the class and topology."""

    _applications = count()

    async def add_cluster(self):
        name, endpoint = self.cluster, {"host": "127.0.0.1", "port": 6443}
        for resource, spec in (
            (CLUSTER_TEMPLATES, {"controlPlaneEndpoint": endpoint}),
            (CONTROL_PLANE_TEMPLATES, {"managed": True}),
            (BOOTSTRAP_TEMPLATES, {"format": "none"}),
        ):
            await self.create(resource, name, spec={"template": {"spec": spec}})
        parts = {
            "infrastructure": _template(CLUSTER_TEMPLATES, name) | {"naming": _AS_NAMED},
            "controlPlane": _template(CONTROL_PLANE_TEMPLATES, name) | {"naming": _AS_NAMED},
        }
        await self.create(CLASSES, name, spec=parts)
        topology = {"classRef": {"name": name}, "version": _VERSION}
        await self.create(kinds.CLUSTERS, name, spec={"topology": topology})
        await self.until(lambda: self.find(kinds.CONTROL_PLANES))
        status = {
            "version": _VERSION,
            "externalManagedControlPlane": True,
            "initialization": {"controlPlaneInitialized": True},
        }
        await self.patch(kinds.CONTROL_PLANES, name, status=status)

    async def add_group(self, name, *, replicas=0, **options):
        given = self._group_defaults | {"declares": "annotations"} | options
        design = DetailedGroupDesign(
            name=name, cluster=self.cluster, namespace=self.namespace, **given
        )
        await self._put_in_class(design)
        group = design.group()
        labels, annotations = {names.GROUP: name}, annotations_of(group)
        self._entry = {
            "class": name,
            "name": name,
            "metadata": {"labels": labels, "annotations": annotations},
        }
        await self.change_entry(name)
        await self.until(lambda: self.find(kinds.MACHINE_DEPLOYMENTS))
        await self.scale_group(name, replicas)
        await self.until_nodes(name, replicas)

        async def ready():
            return dig(await self.group(name), "status.readyReplicas", 0) == replicas

        await self.until(ready)
        return sorted(await self.node_names(name))

    async def start_rollout(self, group, **options):
        old = self.groups[group]
        await self._put_in_class(replace(old, revision=old.revision + 1, **options))

    async def change_entry(self, group, **fields):
        self._entry = merge(self._entry, fields)
        workers = {"machineDeployments": [self._entry]}
        await self.patch(kinds.CLUSTERS, self.cluster, spec={"topology": {"workers": workers}})

    async def reapply(self, group):
        """Waits until the topology controller has applied its own picture of the group again."""
        mark = str(next(self._applications))
        await self.change_entry(group, metadata={"annotations": {_APPLIED: mark}})

        async def is_applied():
            found = await self.group(group)
            is_current = found["status"]["observedGeneration"] == found["metadata"]["generation"]
            return is_current and annotations_of(found).get(_APPLIED) == mark

        await self.until(is_applied)

    async def _put_in_class(self, design):
        self.groups[design.name] = design
        # The topology controller starts no rollout for a template that differs only in name.
        differing = nest("spec.template.spec.revision", design.revision)
        template = merge(design.infrastructure(), differing)
        await self.create(design.infra_resource, design.infra_name, **template)
        worker = {
            "class": design.name,
            "bootstrap": _template(BOOTSTRAP_TEMPLATES, self.cluster),
            "infrastructure": _template(design.infra_resource, design.infra_name),
            "naming": {"template": "{{ .machineDeployment.topologyName }}"},
            "rollout": merge({}, design.group()["spec"]["rollout"]),
        }
        await self.patch(CLASSES, self.cluster, spec={"workers": {"machineDeployments": [worker]}})


class BootstrapProvider(Model):
    """A class cannot do without one."""

    def __init__(self, management):
        super().__init__()
        self._configs = self.cache(management, Query(BOOTSTRAP_CONFIGS))
        self.queue(self._provide).follow(self._configs)

    async def _provide(self, key):
        if config := self._configs.get(key):
            status = {"dataSecretName": "none", "initialization": {"dataSecretCreated": True}}
            await self._configs.patch(config, {"status": status})
