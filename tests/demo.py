"""Plays a scenario of `capstan demo`. The whole day is played once for all tests."""

import io
from contextlib import chdir, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pytest

from controller.cli.main import main
from controller.runtime.records import to_entry
from store.reader import LogReader


@dataclass
class Played:
    store: Path
    printed: str

    def entries(self, kind):
        with LogReader(self.store) as log:
            return [entry for entry in map(to_entry, log.read()) if isinstance(entry.event, kind)]

    def events(self, kind):
        return [entry.event for entry in self.entries(kind)]


def play(folder, *args):
    with chdir(folder), redirect_stdout(io.StringIO()) as printed:
        assert main(["demo", *args, "--store=capstan.db"]) == 0
    return Played(folder / "capstan.db", printed.getvalue())


@pytest.fixture(scope="session")
def day(tmp_path_factory):
    return play(tmp_path_factory.mktemp("day"))
