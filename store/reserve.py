"""Room on the log's volume that is set aside, since even dropping events takes some."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

NAME = ".capstan-reserve"
_LARGEST_BYTES = 64 * 2**20


@dataclass(frozen=True, slots=True)
class DiskUsage:
    size_bytes: int
    available_bytes: int

    @property
    def reserve_bytes(self) -> int:
        return min(self.size_bytes // 8, _LARGEST_BYTES)


def disk_usage_at(folder: Path) -> DiskUsage | None:
    try:
        usage = shutil.disk_usage(folder)
    except OSError:
        return None
    return DiskUsage(usage.total, usage.free) if usage.total else None


class Reserve:
    """An empty file of fixed size. The logs of one folder share it."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / NAME

    @property
    def size_bytes(self) -> int:
        try:
            return self._path.stat().st_size
        except OSError:
            return 0

    def restock(self) -> None:
        """Only with as much room again to spare, or it would fill the volume itself."""
        volume = disk_usage_at(self._path.parent)
        if volume and not self.size_bytes and volume.available_bytes >= 2 * volume.reserve_bytes:
            with suppress(OSError), self._path.open("wb") as file:
                if hasattr(os, "posix_fallocate"):
                    os.posix_fallocate(file.fileno(), 0, volume.reserve_bytes)

    def spend_if_short(self) -> bool:
        """Returns whether that made room."""
        volume, size = disk_usage_at(self._path.parent), self.size_bytes
        if volume and volume.available_bytes < size:
            self.remove()
        return self.size_bytes < size

    def remove(self) -> None:
        with suppress(OSError):
            self._path.unlink()
