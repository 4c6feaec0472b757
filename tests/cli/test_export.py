import json
import shutil
import sys
from dataclasses import replace

import pytest

from controller.audit.redaction.rewriting import Rewrite, rewritten
from controller.audit.redaction.vocabulary import is_known
from controller.cli.main import main
from controller.model.event import Fact
from controller.model.events.promises import PromiseBroken
from controller.model.events.scale_up import ScaleUpDecided
from store.reader import LogReader
from tests.audit.incident import flag
from tests.audit.replaying import check_replays
from tests.store.logs import tampering
from tests.world import minutes


@pytest.fixture
def during_the_stock_out(incident):
    return flag(incident.first(PromiseBroken).time - minutes(1))


def test_a_window_is_a_smaller_log_that_verifies_and_replays(
    ask, incident, tmp_path, during_the_stock_out
):
    path, broken = tmp_path / "cut.db", incident.first(PromiseBroken)
    until = flag(broken.time + minutes(1))
    assert ask("export", "--since", during_the_stock_out, "--until", until, "-o", path).code == 0
    assert check_replays(path).passes > 0
    with LogReader(path) as log:
        assert broken.seq < log.head.seq < len(incident.entries)
        assert log.get(1) is None


@pytest.mark.parametrize(
    "subject", ["pod/secret-giant", "deployment/secret-shop", "group/secret-spot"]
)
def test_a_window_answers_about_what_began_before_it(ask, tmp_path, during_the_stock_out, subject):
    ask("export", "--since", during_the_stock_out, "-o", tmp_path / "cut.db")
    question = ("why", subject, "--at", during_the_stock_out, "-o", "json")
    whole, cut = ask(*question).json, ask(*question, store=tmp_path / "cut.db").json
    assert (cut["summary"], cut["template"]) == (whole["summary"], whole["template"])


@pytest.mark.parametrize("from_the_start", [True, False])
def test_a_redacted_export_holds_nothing_of_the_cluster_and_replays(
    ask, incident, tmp_path, during_the_stock_out, from_the_start
):
    path = tmp_path / "redacted.db"
    window = [] if from_the_start else ["--since", during_the_stock_out]
    result = ask("export", "--redact", *window, "-o", path)
    assert "does not replay" not in result.err
    assert check_replays(path).decisions > 20

    with LogReader(path) as log:
        checkpoints = [log.latest_checkpoint(point.seq).body for point in log.checkpoints()]
    assert len(checkpoints) == (not from_the_start)
    content, texts = b"".join([path.read_bytes(), *checkpoints]), set()
    for entry in incident.entries:
        if isinstance(entry.event, Fact):
            rewritten(entry.event, Rewrite(lambda text: texts.add(text) or text, abs))
    ours = {text for text in texts if is_known(text) or text.endswith("x-k8s.io/capstan")}
    private = [text for text in texts - ours if len(text) > 7]
    assert len(private) > 40
    assert [text for text in [*private, "secret", "default/"] if text.encode() in content] == []


def test_redaction_does_not_hide_that_a_log_diverges(ask, incident, tmp_path):
    entry = incident.first(ScaleUpDecided)
    forged = incident.forged(tmp_path / "a.db", {entry.seq: replace(entry.event, replicas_after=3)})
    assert "does not replay" in ask("export", "--redact", "-o", tmp_path / "b.db", store=forged).err
    assert (
        ask("replay", "-o", "json", store=tmp_path / "b.db").json["divergence"]["seq"] == entry.seq
    )


def test_standard_output_gets_the_log_alone(incident, tmp_path, capsysbinary):
    assert main(["export", "--store", str(incident.path)]) == 0
    (tmp_path / "piped.db").write_bytes(capsysbinary.readouterr().out)
    assert check_replays(tmp_path / "piped.db").passes == check_replays(incident.path).passes


def test_neither_a_terminal_nor_an_existing_file_is_written_to(ask, tmp_path, monkeypatch):
    (tmp_path / "taken.db").write_text("mine")
    result = ask("export", "-o", tmp_path / "taken.db")
    assert (result.code, (tmp_path / "taken.db").read_text()) == (1, "mine")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert (ask("export").code, ask("export").out) == (2, "")


def test_an_empty_window_writes_no_file(ask, tmp_path):
    result = ask("export", "--since=2099-01-01T00:00Z", "-o", tmp_path / "cut.db")
    assert (result.code, [*tmp_path.iterdir()]) == (1, [])
    assert "The log runs from 2026" in result.err


def with_one_byte_changed(incident, seq, path):
    shutil.copy(incident.path, path)
    with tampering(path) as db:
        (body,) = db.execute("SELECT body FROM events WHERE seq = ?", (seq,)).fetchone()
        changed = body.replace(b"secret-shop", b"secret-shoq", 1)
        assert changed != body
        db.execute("UPDATE events SET body = ? WHERE seq = ?", (changed, seq))
    return path


@pytest.mark.parametrize("how", ["whole", "redacted", "as the context of a window"])
def test_damage_is_reported_and_stays_visible(ask, incident, tmp_path, during_the_stock_out, how):
    seq = incident.first(ScaleUpDecided).seq
    damaged = with_one_byte_changed(incident, seq, tmp_path / "damaged.db")
    flags = {"whole": [], "redacted": ["--redact"]}.get(how, ["--since", during_the_stock_out])
    first = ask("export", *flags, "-o", tmp_path / "a.db", store=damaged)
    again = ask("export", "-o", tmp_path / "b.db", store=tmp_path / "a.db")
    assert (first.code, again.code) == (1, 1)
    assert f"is damaged: event {seq} was changed" in first.err
    for copy in ("a.db", "b.db"):
        problem = ask("verify", "-o", "json", store=tmp_path / copy).json["problem"]
        assert (problem["check"], problem["seq"]) == ("chain", seq)


def test_a_window_that_the_damage_does_not_reach_is_sound(ask, incident, tmp_path):
    entry = incident.first(PromiseBroken)
    shutil.copy(incident.path, damaged := tmp_path / "damaged.db")
    with tampering(damaged) as db:
        db.execute("DELETE FROM events WHERE seq = ?", (entry.seq,))
    until = flag(entry.time - minutes(1))
    assert ask("export", "--until", until, "-o", tmp_path / "a.db", store=damaged).code == 0
    assert ask("verify", store=tmp_path / "a.db").code == 0
    assert f"{entry.seq} is missing" in ask("export", "-o", tmp_path / "b.db", store=damaged).err


def test_the_sender_can_keep_a_key(ask, tmp_path):
    path, key = tmp_path / "redacted.db", tmp_path / "key.json"
    assert ask("export", "--redact", f"--redact-key={key}", "-o", path).code == 0
    originals = json.loads(key.read_text())
    first = ask("history", "--kind=ScaleUpDecided", "-o", "json", store=path).json["events"][0]
    assert originals[first["data"]["group"]] == "MachineDeployment/default/secret-spot"
    assert key.stat().st_mode & 0o077 == 0

    again = ask("export", "--redact", f"--redact-key={key}", "-o", tmp_path / "other.db")
    assert (again.code, json.loads(key.read_text())) == (1, originals)
    assert ask("export", f"--redact-key={tmp_path}/k", "-o", tmp_path / "plain.db").code == 2
