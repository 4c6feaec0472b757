"""Runs the commands that the docs show on the demo's log, and checks the output that they quote."""

import pytest

from controller.cli.main import main
from tests.doc_examples import check_quoted, steps


@pytest.fixture(autouse=True)
def beside_the_demos_log(day, tmp_path, monkeypatch):
    (tmp_path / "capstan.db").write_bytes(day.store.read_bytes())
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CAPSTAN_STORE", raising=False)


def test_every_command_of_the_guide_prints_what_the_guide_quotes(day, capsys):
    (first, quoted), *others = steps("incident.md")
    assert first == ["capstan", "demo"]
    check_quoted(quoted, day.printed)

    assert len(others) >= 8
    for (program, *args), quoted in others:
        assert (program, main(args)) == ("capstan", 0), args
        check_quoted(quoted, "".join(capsys.readouterr()))


@pytest.mark.parametrize("page", ["commands.md", "events.md", "flags.md", "log.md"])
def test_the_examples_of_a_reference_print_what_it_quotes(page, capsys):
    examples = list(steps(page))
    assert examples
    for (_, *args), quoted in examples:
        main(args)
        check_quoted(quoted, "".join(capsys.readouterr()))
