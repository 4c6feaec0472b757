"""The providers' objects that Cluster API's refer to, whose kinds are known only at run time."""

import msgspec

from controller.acting.live import Live, read
from controller.acting.removal.run import RemovalRun
from controller.kube.api import Ref
from controller.observing.discovery import Discovery
from controller.observing.management.objects import Reference


async def locate(run: RemovalRun, holder: Live, field: str) -> Ref | None:
    """What this field of the holder's spec refers to. Raises NotServed for an unknown kind."""
    reference = msgspec.convert(holder.document["spec"].get(field) or {}, Reference)
    if not (reference.kind and reference.name):
        return None
    kind = reference.group, reference.kind
    if kind not in run.served:
        discovery = Discovery(run.context.management, reference.group)
        run.served[kind] = await discovery.locate(reference.kind)
    return Ref(run.served[kind], holder.ref.namespace, reference.name)


async def follow(run: RemovalRun, holder: Live, field: str) -> Live | None:
    ref = await locate(run, holder, field)
    return await read(run.context.management, ref) if ref else None
