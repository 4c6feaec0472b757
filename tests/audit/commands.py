"""Runs a command in this process, on a log."""

import json
from dataclasses import dataclass

import pytest

from controller.cli.main import main


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def ask(capsys, incident, monkeypatch):
    """On the incident's log, unless `store` names another."""
    monkeypatch.setenv("CAPSTAN_STORE", str(incident.path))

    def run(*args, store=None):
        code = main([*map(str, args), *([f"--store={store}"] if store else [])])
        return Result(code, *capsys.readouterr())

    return run
