"""The disk types built into Kubernetes, and the CSI drivers that now serve them."""

from msgspec import field

from controller.model.facts.pods import Disk
from controller.observing.wire import Wire

_EBS = "ebs.csi.aws.com"
_GCE = "pd.csi.storage.gke.io"
_AZURE = "disk.csi.azure.com"
_CINDER = "cinder.csi.openstack.org"
_PORTWORX = "pxd.portworx.com"

DRIVER_OF_PROVISIONER = {
    "kubernetes.io/aws-ebs": _EBS,
    "kubernetes.io/gce-pd": _GCE,
    "kubernetes.io/azure-disk": _AZURE,
    "kubernetes.io/cinder": _CINDER,
    "kubernetes.io/portworx-volume": _PORTWORX,
}


class DiskSource(Wire, frozen=True):
    volume_id: str = field(default="", name="volumeID")
    pd_name: str = ""
    disk_uri: str = field(default="", name="diskURI")
    iqn: str = ""
    monitors: tuple[str, ...] = ()
    pool: str = ""
    image: str = ""
    read_only: bool = False


class DiskSources(Wire, frozen=True):
    """The fields that a pod's volume and a PersistentVolume have in common."""

    aws_elastic_block_store: DiskSource | None = None
    gce_persistent_disk: DiskSource | None = None
    azure_disk: DiskSource | None = None
    cinder: DiskSource | None = None
    portworx_volume: DiskSource | None = None
    iscsi: DiskSource | None = None
    rbd: DiskSource | None = None

    def disks(self) -> tuple[Disk, ...]:
        if source := self.aws_elastic_block_store:
            return (Disk(source.volume_id, exclusive=True, driver=_EBS),)
        if source := self.gce_persistent_disk:
            return (Disk(source.pd_name, not source.read_only, _GCE),)
        if source := self.azure_disk:
            return (Disk(source.disk_uri, driver=_AZURE),)
        if source := self.cinder:
            return (Disk(source.volume_id, driver=_CINDER),)
        if source := self.portworx_volume:
            return (Disk(source.volume_id, driver=_PORTWORX),)
        if source := self.iscsi:
            return (Disk(source.iqn, not source.read_only),)
        if source := self.rbd:
            # Two pods use the same image if they have any monitor in common.
            image = f"{source.pool}/{source.image}"
            return tuple(Disk(f"{at}/{image}", not source.read_only) for at in source.monitors)
        return ()
