"""The observer on a real API server: its discovery, its field ownership and its refusals."""

import asyncio
from contextlib import asynccontextmanager
from random import Random

from controller.model.event import Gone
from controller.model.facts.groups import InfraKind, Unreadable, Unwatched
from controller.model.settings import Settings
from controller.observing.observer import Observer
from controller.simulation import kinds
from controller.state.view import View
from tests.kube.connecting import connect
from tests.observing.documents import scalable, template
from tests.testbed.waiting import eventually

GROUP = "MachineDeployment/default/a"


@asynccontextmanager
async def observing(api, view):
    """Gives the observer, and a way to fold its changes until something holds."""
    observer = Observer(api, api, Settings(expander="priority"), Random(0))

    async def until(condition):
        events = []

        def holds():
            for event in observer.changes(view):
                events.append(event)
                if isinstance(event, Gone):
                    view.remove(event.kind, event.key)
                else:
                    view.put(event, 0)
            return observer.drained and condition()

        await eventually(holds)
        return events

    task = asyncio.create_task(observer.run())
    try:
        yield observer, until
    finally:
        task.cancel()
        await asyncio.wait([task])


async def test_a_group_is_followed_from_its_creation_to_its_deletion(control_plane, real_api):
    view = View()
    spec = {
        "selector": {"matchLabels": {"pool": "a"}},
        "template": template({"pool": "a"}, clusterName="demo", bootstrap={"dataSecretName": "s"}),
    }
    await real_api.create(kinds.MACHINE_DEPLOYMENTS, scalable(spec=spec))

    async with observing(real_api, view) as (observer, until):
        await until(lambda: not observer.stale and view.all(InfraKind))
        assert (view.groups[GROUP].replicas, view.groups[GROUP].excluded) == (2, None)
        assert [kind.error for kind in view.all(InfraKind).values()] == [""]
        assert not view.all(Unreadable)
        assert not view.all(Unwatched)

        ref = observer.cluster_api.ref(GROUP)
        async with control_plane.connect(field_manager="gitops") as other:
            await other.patch(ref, {"spec": {"replicas": 4}}, subresource="scale")
        await until(lambda: view.groups[GROUP].replicas == 4)
        assert view.groups[GROUP].replicas_manager == "gitops"
        assert observer.cluster_api.group(await real_api.get(ref)) == view.groups[GROUP]

    async with observing(real_api, view) as (observer, until):
        assert await until(lambda: not observer.stale) == []

        await real_api.delete(ref)
        await until(lambda: not view.groups and not view.all(InfraKind))


async def test_an_account_without_a_role_is_told_which_rule_to_add(control_plane, tmp_path):
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "nobody"}}
    await control_plane.apply([account])
    token = await control_plane.service_account_token("default", "nobody")
    kubeconfig = control_plane.write_kubeconfig(tmp_path / "kubeconfig", token)
    view = View()

    async with (
        connect(kubeconfig=str(kubeconfig), environ={}, qps=0) as connections,
        observing(connections.workload, view) as (observer, until),
    ):
        await until(
            lambda: "MachinePool" in view.all(Unwatched) and observer.stale.source == "Cluster"
        )

        assert "resources: [clusters], verbs: [get, list, watch]" in observer.stale.error
