"""Access to a workload cluster through the Secret that Cluster API keeps for it."""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress

from controller.fleet.clusters import FleetCluster
from controller.kube.access import Access, ConnectionConfigError
from controller.kube.api import Api, ApiError, Json, NotFound, Ref
from controller.kube.kubeconfig import Kubeconfig
from controller.kube.resources import SECRETS

MAX_BRACKETS = 100
MAX_MARKS = 2000
_MARK = re.compile(rb"[^A-Za-z0-9+/=# ]")


class KubeconfigSecret:
    """An `AccessSource`. Credentials may change, but the server of an open connection may not."""

    def __init__(
        self, api: Api, cluster: FleetCluster, group: str, environ: Mapping[str, str]
    ) -> None:
        self._api = api
        self._cluster = cluster
        self._label = f"{group}/cluster-name"
        self._environ = environ
        self._ref = Ref(SECRETS, cluster.namespace, f"{cluster.name}-kubeconfig")
        self._known: tuple[str, Access] | None = None

    def __str__(self) -> str:
        return f"Secret {self._ref.namespace}/{self._ref.name}"

    async def load(self, *, rejected: bool) -> Access:
        if self._known is None:
            return await self.read()
        if rejected:
            with suppress(ApiError):
                return await self.read()
        return self._known[1]

    async def read(self) -> Access:
        """Raises `ConnectionConfigError` if the Secret is of no use, or else `ApiError`."""
        try:
            value = self._value(await self._api.get(self._ref))
            if self._known is None or self._known[0] != value:
                self._known = value, await self._parse(value)
        except NotFound:
            raise ConnectionConfigError(
                f"{self} does not exist. Cluster API creates it with the control plane."
            ) from None
        except ConnectionConfigError as error:
            raise ConnectionConfigError(f"{self} cannot be used: {error}") from None
        return self._known[1]

    def _value(self, secret: Json) -> str:
        # The name proves nothing: a-user-kubeconfig may be Cluster a's, or Cluster a-user's.
        metadata, name = secret["metadata"], self._cluster.name
        if (metadata.get("labels") or {}).get(self._label) != name:
            raise ConnectionConfigError(
                f"it lacks the label {self._label}={name}. Add that if it is this Cluster's."
            )
        for owner in metadata.get("ownerReferences") or ():
            if owner["kind"] == "Cluster" and owner["name"] != name:
                raise ConnectionConfigError(
                    f"Cluster {owner['name']} owns it. Delete it, and Cluster API makes another."
                )
        if not (value := (secret.get("data") or {}).get("value")):
            raise ConnectionConfigError("it has no key 'value'. Put the kubeconfig there.")
        return str(value)

    async def _parse(self, value: str) -> Access:
        text = base64.b64decode(value)
        _require_simple(text)
        access = await Kubeconfig.inline(text, self._environ)
        if self._known and access.server != self._known[1].server:
            raise ConnectionConfigError(f"the server has moved to {access.server}.")
        return access


def _require_simple(text: bytes) -> None:
    """Parsing takes tokens times open brackets: 32 KiB of `[` would halt all Clusters for 20 s."""
    for what, count, most in (
        ("opening brackets", text.count(b"[") + text.count(b"{"), MAX_BRACKETS),
        ("punctuation marks and line ends", len(text) - len(_MARK.sub(b"", text)), MAX_MARKS),
    ):
        if count > most:
            raise ConnectionConfigError(f"it has {count} {what}. Keep one context, within {most}.")
