"""Helm, on this repository's chart."""

import json
import os
from pathlib import Path

import yaml

from tests.testbed.process import Process
from tests.testbed.programs import programs

CHART = Path(__file__).parents[2] / "deploy" / "chart"
FIRST_CHART = Path(__file__).parents[1] / "compatibility" / "chart1"
"""As it was first released, without its monitoring, schema and uninstall hook."""


class HelmFailed(Exception):
    pass


class Helm:
    """It reaches no cluster but the one whose kubeconfig it is given."""

    def __init__(self, folder: Path, kubeconfig=os.devnull):
        folder.mkdir(parents=True, exist_ok=True)
        self._program = programs("kubernetes-helm", names=("helm",)) / "helm"
        self._folder = folder
        self._environment = {
            "KUBECONFIG": str(kubeconfig),
            "KUBECACHEDIR": str(folder / "cache"),
            **{f"HELM_{kind}_HOME": str(folder / kind) for kind in ("CACHE", "CONFIG", "DATA")},
        }

    def start(self, *arguments) -> Process:
        return Process(
            [self._program, *arguments], self._folder / "helm.log", env=self._environment
        )

    async def run(self, *arguments) -> str:
        process = self.start(*arguments)
        if await process.exit_status():
            raise HelmFailed(process.output)
        return process.output

    async def install(self, values, namespace, *options, chart=CHART):
        """Or upgrades."""
        release = self._release(values, namespace, chart=chart)
        await self.run("upgrade", "--install", *release, "--create-namespace", *options)

    async def render(self, values, *options, namespace="kube-system", **release) -> str:
        return await self.run("template", *self._release(values, namespace, **release), *options)

    async def objects(self, values, *options, **release) -> list[dict]:
        return [*filter(None, yaml.safe_load_all(await self.render(values, *options, **release)))]

    def _release(self, values, namespace, name="capstan", chart=CHART):
        file = self._folder / "values.json"
        file.write_text(json.dumps(values))
        return name, chart, f"--namespace={namespace}", f"--values={file}"
