import json
import os
import subprocess
import sys

import pytest

from controller.cli.main import main
from controller.model.events.scale_up import ScaleUpDecided
from controller.simulation.stories.catalog import STORIES
from tests.audit.incident import write_log
from tests.demo import play


def test_every_suggested_command_works_as_printed(day, tmp_path, monkeypatch, capsys):
    (tmp_path / "capstan.db").write_bytes(day.store.read_bytes())
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CAPSTAN_STORE", raising=False)
    suggestions = [line.split() for line in day.printed.partition("Try next:")[2].splitlines()]
    commands = [words[1:] for words in suggestions if words]

    assert [words[0] for words in commands] == ["history", "why", "why", "replay", "report", "demo"]
    assert [main(words) for words in commands] == [0] * 6
    assert (tmp_path / "incident.html").exists()


def test_suggestions_name_the_program_by_its_path_if_the_shell_would_not_find_it(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "argv", [".venv/bin/capstan", "demo"])
    assert "\n  .venv/bin/capstan history\n" in play(tmp_path, "late-gpu").printed


def test_the_day_fits_two_screens(day):
    assert len(day.printed.splitlines()) < 70


def test_it_replaces_the_log_of_an_earlier_demo(tmp_path):
    play(tmp_path, "boot-taint")
    [scale_up] = play(tmp_path, "late-gpu").events(ScaleUpDecided)
    assert scale_up.group.endswith("/gpu")


@pytest.mark.parametrize("kind", ["text", "empty", "real log", "export of a demo"])
def test_it_replaces_no_other_file(kind, tmp_path, incident, ask):
    path = tmp_path / "precious.db"
    if kind == "real log":
        write_log(path, incident.entries[:20])
    elif kind == "export of a demo":
        assert ask("export", "-o", path).code == 0
    else:
        path.write_text("notes" if kind == "text" else "")
    before = path.read_bytes()

    result = ask("demo", "boot-taint", store=path)

    assert (result.code, result.out) == (1, "")
    assert (
        result.err == f"capstan: {path} is not a demo's log, so it stays. Choose another --store.\n"
    )
    assert path.read_bytes() == before


def test_a_folder_that_does_not_exist_gets_one_line(tmp_path, ask):
    result = ask("demo", "boot-taint", store=tmp_path / "missing" / "capstan.db")
    assert result.code == 1
    assert len(result.err.splitlines()) == 1


def test_json_is_all_that_is_printed(tmp_path):
    document = json.loads(play(tmp_path, "late-gpu", "-o", "json").printed)

    assert (document["scenario"], document["store"]) == ("late-gpu", "capstan.db")
    assert [(line["seq"] is None, line["text"].split()[0]) for line in document["story"]] == [
        (False, "Scale"),
        (True, "The"),
        (False, "Node"),
    ]
    assert all(line["time"].startswith("2026-01-05T00:") for line in document["story"])


def test_the_list_names_every_scenario(ask):
    assert [*ask("demo", "--list", "-o", "json").json["scenarios"]] == [*STORIES]
    assert [line.split()[0] for line in ask("demo", "--list").out.splitlines()] == [*STORIES]


def test_a_mistyped_scenario_gets_the_nearest(ask):
    result = ask("demo", "late-gpus")
    assert result.code == 2
    assert "Did you mean 'late-gpu'?" in result.err


def test_a_closed_pipe_is_no_error(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "controller", "demo", "boot-taint", f"--store={tmp_path}/a.db"]
    try:
        finished = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, check=False)
    finally:
        os.close(writing)
    assert (finished.returncode, finished.stderr) == (0, b"")
