"""What all the commands that read a log have in common."""

import asyncio
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest
from msgspec import structs

from controller.cli import printer
from controller.model.event import Entry
from controller.model.events.lifecycle import StillWatching
from controller.model.events.promises import PromiseBroken
from controller.model.events.scale_up import ScaleUpDecided
from controller.runtime.records import to_records
from controller.state.view import View
from store.drivers import InlineDriver
from store.writer import LogWriter
from tests.audit.incident import write_log
from tests.store.logs import contents, tampering

COMMANDS = [["history"], ["why", "deploy/secret-shop"], ["replay"], ["verify"], ["export"]]


def foreign_database(path, good):
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE bookmarks (url)")


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda path, good: None,
        lambda path, good: path.write_bytes(b""),
        lambda path, good: path.write_bytes(good[: len(good) // 2]),
        lambda path, good: path.write_text("not a log\n" * 100),
        foreign_database,
    ],
    ids=["missing", "empty", "truncated", "text", "foreign"],
)
def test_a_bad_file_gets_one_line_and_stays_as_it_is(ask, incident, tmp_path, command, spoil):
    spoil(tmp_path / "bad.db", incident.path.read_bytes())
    before = contents(tmp_path)
    result = ask(*command, store=tmp_path / "bad.db")
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert "bad.db" in result.err
    assert contents(tmp_path) == before


@pytest.mark.parametrize("command", COMMANDS[:4], ids=lambda command: command[0])
def test_a_copy_without_its_wal_is_read_with_a_warning(ask, incident, tmp_path, command):
    path = incident.forged(tmp_path / "copy.db", {})
    with tampering(path) as db:
        db.execute("UPDATE log SET writing = 1")
    path.chmod(0o444)
    before = contents(tmp_path)
    result = ask(*command, store=path)
    assert (result.code, bool(result.out), contents(tmp_path)) == (0, True, before)
    assert "copied without copy.db-wal" in result.err


@pytest.mark.parametrize("left", [(), ("-wal",), ("-wal", "-shm")], ids=["closed", "wal", "both"])
def test_a_log_on_a_read_only_mount_is_read_to_its_end(incident, tmp_path, left):
    live, media = incident.forged(tmp_path / "live.db", {}), tmp_path / "media"
    media.mkdir()
    last = incident.entries[-1]
    newest = Entry(last.seq + 1, last.time, StillWatching())

    async def copy_while_written():
        async with LogWriter(live, driver=InlineDriver()) as log:
            await log.append(to_records([newest], View(), log.log_id))
            for suffix in ("", *left):
                shutil.copy(f"{live}{suffix}", media / f"a.db{suffix}")

    asyncio.run(copy_while_written())
    if not left:
        shutil.copy(live, media / "a.db")

    def run_there(*command):
        script = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
        args = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, media, *command]
        return subprocess.run(args, capture_output=True, text=True, check=False)

    if not shutil.which("unshare") or run_there("true").returncode:
        pytest.skip("mounting needs user namespaces")
    assert run_there("touch", media / "probe").returncode != 0
    done = run_there(
        sys.executable, "-m", "controller", "verify", "-ojson", f"--store={media}/a.db"
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["events"] == newest.seq


@pytest.mark.parametrize("command", COMMANDS[:4], ids=lambda command: command[0])
def test_an_unknown_event_type_gets_one_line(ask, incident, tmp_path, command):
    seq = incident.first(PromiseBroken).seq

    def spoil(record):
        return structs.replace(record, type="Bogus\x1b") if record.seq == seq else record

    path = write_log(tmp_path / "new.db", incident.entries, edit=spoil)
    result = ask(*command, *(["--at=2026-01-05T00:07:30Z"] * (command[0] == "why")), store=path)
    last = (result.out + result.err).splitlines()[-1]
    assert (result.code, f"#{seq} cannot be read" in last, "\x1b" in last) == (1, True, False)


@pytest.mark.parametrize(
    ("args", "remedy"),
    [
        ("history --sinse=2h", "Did you mean --since?"),
        ("history --since", "--since needs a value"),
        ("history --since --follow", "--since needs a value"),
        ("history --since=soon", "is not a time"),
        ("history --since=1h --until=2h", "is after --until"),
        ("history --kind=scaleup", "Did you mean scale-up?"),
        ("history --limit=-1", "whole number"),
        ("history --follow=maybe", "--follow=true"),
        ("history --follow -o json", "Use -o jsonl"),
        ("history 5 --group=x", "does not apply to one decision"),
        ("verify -o yaml", "choose from text, json"),
        ("verify extra", "unexpected argument"),
        ("why", "say what to explain"),
        ("export -o json", "Name a file"),
    ],
)
def test_bad_usage_gets_one_line_with_the_remedy(ask, args, remedy):
    result = ask(*args.split())
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert remedy in result.err


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_help_needs_no_log_and_fits_the_terminal(ask, command):
    result = ask(command[0], "--help", store="missing.db")
    assert result.out.startswith(f"usage: capstan {command[0]}")
    assert max(map(len, result.out.splitlines())) <= 80


@pytest.mark.parametrize(
    "args", ["history", "history -o json", "why deploy/secret-shop", "replay --max-nodes-total=1"]
)
def test_text_from_the_cluster_stays_text(ask, args):
    out = ask(*args.split()).out
    assert "No secret capacity" in out
    assert out.replace("\n", "").isprintable()


def test_a_terminal_gets_wrapped_lines_with_whole_names(ask, incident, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    out = ask("history").out
    assert max(map(len, out.splitlines())) <= 80
    assert out.startswith("2026-01-05 (UTC)\n")
    assert incident.first(ScaleUpDecided).event.pods[0].key in out


def test_progress_shows_on_a_terminal_alone(ask, monkeypatch):
    monkeypatch.setattr(printer, "PROGRESS_DELAY_SECONDS", 0)
    assert ask("verify").err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    shown = ask("verify").err
    assert shown.startswith("\rVerifying: ")
    assert shown.endswith("\r\x1b[K")


def test_verify_exits_1_and_names_the_event(ask, incident, tmp_path):
    assert ask("verify", "-o", "json").json["sound"] is True
    entry = incident.first(ScaleUpDecided)
    path = incident.forged(tmp_path / "a.db", {entry.seq: replace(entry.event, replicas_after=99)})
    result = ask("verify", store=path)
    assert result.code == 1
    assert f"event {entry.seq} (ScaleUpDecided): 99 replicas exceed the maximum" in result.out
