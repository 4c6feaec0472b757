"""`sslmode=verify-full`, with no certificate in the home folder."""

import shutil
from pathlib import Path

import pytest

from store.errors import LogUnavailableError
from store.locations import writer_at
from tests.testbed.credentials import Certificates


@pytest.fixture
def certificates(postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/nonexistent")
    made = Certificates(tmp_path)
    [(data,)] = postgres.as_admin("SHOW data_directory")
    for source, name in ((made.certificate, "server.crt"), (made.key, "server.key")):
        copy = Path(data, name)
        copy.touch(mode=0o600)
        copy.write_bytes(source.read_bytes())
        shutil.chown(copy, copy.parent.stat().st_uid)
    postgres.as_admin("ALTER SYSTEM SET ssl = on")
    postgres.stop()
    postgres.start()
    yield made
    postgres.as_admin("ALTER SYSTEM RESET ssl")
    postgres.stop()


async def test_the_systems_authorities_or_a_named_one_verify_the_server(
    postgres, certificates, monkeypatch
):
    async def connect(options=""):
        async with writer_at(f"{postgres.url}?sslmode=verify-full{options}") as writer:
            return writer.log_id

    with pytest.raises(LogUnavailableError, match="certificate verify failed"):
        await connect()
    assert await connect(f"&sslrootcert={certificates.authority}")

    monkeypatch.setenv("SSL_CERT_FILE", str(certificates.authority))
    assert await connect()
    assert await connect("&sslrootcert=system")
