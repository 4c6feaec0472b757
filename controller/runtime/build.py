"""Which code is running."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

DECIDING_LAYERS = ("model", "planning", "scheduling", "state")


def release() -> str:
    return version("capstan-autoscaler")


@cache
def build() -> str:
    """The release, and a digest of the code that decisions depend on."""
    return f"{release()}+{source_digest(Path(__file__).parents[1])}"


def source_digest(package: Path) -> str:
    digest = hashlib.blake2b(digest_size=6)
    for layer in DECIDING_LAYERS:
        for path in sorted((package / layer).rglob("*.py")):
            digest.update(b"%s\0%s\0" % (bytes(path.relative_to(package)), path.read_bytes()))
    return digest.hexdigest()
