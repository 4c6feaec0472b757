import subprocess
import sys
from pathlib import Path

import pytest

from controller.kube.api import Ref
from controller.kube.resources import DEPLOYMENTS, NAMESPACES, PODS
from controller.simulation.kinds import INFRA_MACHINES
from tests.testbed.control_plane import items
from tests.testbed.programs import FOLDER_VARIABLE, programs
from tests.testbed.waiting import eventually


async def test_a_reset_removes_namespaces_workloads_and_objects_with_finalizers(
    control_plane, real_api
):
    await real_api.create(NAMESPACES, {"metadata": {"name": "team"}})
    metadata = {"namespace": "team", "name": "web", "finalizers": ["example.test/held"]}
    template = {
        "metadata": {"labels": {"app": "web"}},
        "spec": {"containers": [{"name": "main", "image": "pause"}]},
    }
    spec = {"replicas": 20, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    await real_api.create(DEPLOYMENTS, {"metadata": metadata, "spec": spec})
    await real_api.create(INFRA_MACHINES, {"metadata": metadata})
    await eventually(lambda: items(real_api, PODS), "the first pod")

    await control_plane.reset()

    for resource in (PODS, DEPLOYMENTS, INFRA_MACHINES):
        assert await items(real_api, resource) == []
    assert len(await items(real_api, NAMESPACES)) == 4
    assert await real_api.get(Ref(NAMESPACES, None, "default"))


@pytest.mark.skipif(sys.platform != "linux", reason="relies on Linux's parent-death signal")
async def test_a_child_dies_with_the_test_process(tmp_path):
    script = (
        "import os, pathlib, sys; from tests.testbed.process import Process; "
        "print(Process(['sleep', '600'], pathlib.Path(sys.argv[1])).pid, flush=True); os._exit(0)"
    )
    command = [sys.executable, "-c", script, tmp_path / "log"]
    pid = int(subprocess.check_output(command, cwd=Path(__file__).parents[2]))  # noqa: ASYNC221

    def child_is_dead():
        try:
            return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
        except OSError:
            return True

    await eventually(child_is_dead)


@pytest.mark.parametrize(
    ("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)]
)
def test_a_missing_program_skips_a_test_but_fails_it_in_ci(monkeypatch, tmp_path, ci, outcome):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(
        (pytest.skip.Exception, pytest.fail.Exception), match="lacks etcd"
    ) as raised:
        programs("etcd", names=("etcd",))
    assert raised.type is outcome


async def test_capstan_runs_as_a_process_whose_status_and_output_are_kept(capstan):
    status, output = await capstan.command("no-such-command")
    assert status == 2
    assert "no-such-command" in output
