"""Programs from conda-forge, fetched once into a cache."""

import asyncio
import fcntl
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import rattler

FOLDER_VARIABLE = "CAPSTAN_TEST_PROGRAMS"
FETCH_SECONDS = 600


def unavailable(reason):
    """Skips the test, except in CI, where a skip would hide that nothing was tested."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def programs(*packages: str, names: tuple[str, ...], cache: Path | None = None) -> Path:
    """The folder that holds these programs: `programs("kubernetes-helm", names=("helm",))`."""
    if given := os.environ.get(FOLDER_VARIABLE):
        folder = Path(given)
    else:
        try:
            folder = _cached(packages, cache)
        except Exception as error:
            unavailable(
                f"Cannot fetch {', '.join(packages)} from conda-forge: {error!r}. "
                f"Set {FOLDER_VARIABLE} to a folder that holds {', '.join(names)}."
            )
    if missing := [name for name in names if not os.access(folder / name, os.X_OK)]:
        unavailable(f"{folder} lacks {', '.join(missing)}. Add them, or change {FOLDER_VARIABLE}.")
    return folder


def _cached(packages, cache):
    cache = cache or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    digest = hashlib.sha256(" ".join(sorted(packages)).encode()).hexdigest()[:12]
    prefix = cache / "capstan-tests" / digest
    prefix.mkdir(parents=True, exist_ok=True)
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            # In a thread, since the caller may be inside an event loop.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(asyncio.run, _fetch(packages, prefix)).result()
            (prefix / "complete").touch()
    return prefix / "bin"


async def _fetch(packages, prefix):
    async with asyncio.timeout(FETCH_SECONDS):
        platform = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], list(packages), virtual_packages=platform)
        await rattler.install(records, prefix, show_progress=False)
