import json

import pytest

from controller.cli.main import main
from tests.testbed.credentials import Certificates
from tests.testbed.process import free_port


@pytest.fixture
def nobody_home(tmp_path, monkeypatch):
    """A kubeconfig for a closed port, and an empty working directory."""
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    server = f"https://127.0.0.1:{free_port()}"
    return Certificates(tmp_path).write_kubeconfig(tmp_path / "config", server, {"token": "s3cret"})


def test_a_server_that_is_away_is_a_finding_and_no_file_is_made(nobody_home, tmp_path, capsys):
    flags = ["--kubeconfig", str(nobody_home), "--store=capstan.db", "--cloud-provider=clusterapi"]

    assert main(["check", *flags, "-o", "json"]) == 1

    output = capsys.readouterr().out
    document = json.loads(output)
    assert [finding["code"] for finding in document["findings"]] == ["Unreachable"] * 2
    assert document["notes"] == ["These flags have no effect here: --cloud-provider."]
    assert "s3cret" not in output
    assert list((tmp_path / "cwd").iterdir()) == []


@pytest.mark.parametrize(
    ("argument", "status", "words"),
    [
        ("--timeout=soon", 2, "--timeout: 'soon'"),
        ("--timeout=0", 2, "longer than 0"),
        ("--output=yaml", 2, "text, json"),
        ("--expandr=priority", 2, "--expander"),
        ("--cloud-config=absent.yaml", 1, "absent.yaml"),
    ],
)
def test_bad_input_gets_one_line(nobody_home, capsys, argument, status, words):
    assert main(["check", f"--kubeconfig={nobody_home}", argument]) == status
    assert words in capsys.readouterr().err
