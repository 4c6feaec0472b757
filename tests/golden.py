"""Compares text with a file in the repository. `UPDATE_GOLDEN=1` rewrites the file instead."""

import difflib
import os
from pathlib import Path

import pytest


def check_golden(path: Path, actual: str) -> None:
    if os.environ.get("UPDATE_GOLDEN") == "1":
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(actual, encoding="utf-8")
        return
    if not path.exists():
        pytest.fail(f"{path} is missing. Create it with UPDATE_GOLDEN=1.", pytrace=False)
    expected = path.read_text(encoding="utf-8")
    if actual != expected:
        diff = difflib.unified_diff(
            expected.splitlines(keepends=True), actual.splitlines(keepends=True), str(path), "now"
        )
        pytest.fail(f"{''.join(diff)}\nIf this is right, run with UPDATE_GOLDEN=1.", pytrace=False)
