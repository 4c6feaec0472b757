"""A small file system of its own, which can really fill up."""

import errno
import shutil
import subprocess
from pathlib import Path

import pytest

from store.reserve import NAME
from tests.testbed.process import Process

_IN_NAMESPACE = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
_MOUNT = 'mount -t tmpfs -o size=32m capstan "$0"'


class Volume:
    """A tmpfs that only the processes started with `launcher` see at `mount_point`."""

    def __init__(self, mount_point: Path):
        self.mount_point = mount_point

    async def __aenter__(self):
        self.mount_point.mkdir()
        if not _succeeds([*_IN_NAMESPACE, _MOUNT, self.mount_point]):
            pytest.skip("This machine does not let unshare mount a tmpfs in a user namespace.")
        self._holder = Process(
            [*_IN_NAMESPACE, f"{_MOUNT} && echo mounted && exec sleep infinity", self.mount_point],
            self.mount_point.with_suffix(".log"),
        )
        await self._holder.until_output("mounted")
        pid = self._holder.pid
        self.launcher = ["nsenter", f"--target={pid}", "-U", "-m", "-w", "--preserve-credentials"]
        self._inside = Path(f"/proc/{pid}/root{self.mount_point}")
        return self

    async def __aexit__(self, *_):
        self._holder.kill()

    def fill(self):
        """As when the log's reserve is already spent."""
        (self._inside / NAME).unlink(missing_ok=True)
        with (self._inside / "ballast").open("ab", buffering=0) as ballast:
            try:
                while True:
                    ballast.write(bytes(2**16))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def free(self):
        (self._inside / "ballast").unlink()

    def copy_to(self, folder: Path):
        shutil.copytree(self._inside, folder, dirs_exist_ok=True)


def _succeeds(command) -> bool:
    is_installed = shutil.which("unshare") and shutil.which("nsenter")
    return bool(is_installed) and subprocess.run(command, capture_output=True).returncode == 0
