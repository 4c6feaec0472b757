"""Runs the commands of docs/incident.md in order, and checks the output that it quotes."""

import re
import shlex
from pathlib import Path

from controller.cli.main import main

GUIDE = Path(__file__).parents[1] / "docs" / "incident.md"


def steps():
    for block in re.findall(r"```console\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, _, quoted = step.partition("\n")
            yield shlex.split(command), quoted


def check_quoted(quoted, printed):
    """Lines may be wrapped differently, and `...` stands for anything."""
    rest = " ".join(printed.split())
    for fragment in (" ".join(part.split()) for part in quoted.split("...")):
        assert fragment in rest
        rest = rest.partition(fragment)[2] if fragment else rest


def test_every_command_of_the_guide_prints_what_the_guide_quotes(
    day, tmp_path, monkeypatch, capsys
):
    (first, quoted), *others = steps()
    assert first == ["capstan", "demo"]
    check_quoted(quoted, day.printed)
    (tmp_path / "capstan.db").write_bytes(day.store.read_bytes())
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CAPSTAN_STORE", raising=False)

    assert len(others) >= 8
    for (program, *args), quoted in others:
        assert (program, main(args)) == ("capstan", 0), args
        check_quoted(quoted, "".join(capsys.readouterr()))
