"""What `--store` can name, and that a password in it stays unseen."""

import subprocess
import sys
import traceback

import pytest

from controller.cli.flags import parse_flags
from controller.model.codec import encode
from controller.model.events.lifecycle import ControllerStarted
from store.errors import LogUnavailableError, StoreError
from store.locations import logs_at, writer_at
from tests.store.logs import fill

# None of these gets as far as a connection.
MISTAKES = [
    "postgresql://u:hunter@2@127.0.0.1:1/db",
    "postgresql://u:1/hunter@127.0.0.1:1/db",
    "postgresql://u:hunter%zz@127.0.0.1:1/db",
    "postgresql://u:hunter%ff@127.0.0.1:1/db",
    "postgresql://u:hunter@[::1/db",
    "postgresql://127.0.0.1:hunter",
    "postgresql://127.0.0.1:1/db&password=hunter",
    "postgresql://127.0.0.1:1?password=hunter@2",
    "postgresql://127.0.0.1:1/db?password=a&hunter",
    "postgresql://127.0.0.1:1/db?pasword=hunter",
    "postgresql:/u:hunter@127.0.0.1:1/db",
    "postgresql+psycopg://u:hunter@127.0.0.1:1/db",
    " postgresql://u:hunter@127.0.0.1:1/db",
    "u:hunter@127.0.0.1:1/db",
    "host=127.0.0.1 port=1 password=hunter",
]


@pytest.mark.parametrize("opener", [writer_at, logs_at])
@pytest.mark.parametrize("url", MISTAKES)
def test_a_url_with_a_slip_is_refused_and_not_quoted(opener, url):
    with pytest.raises(StoreError, match="not a valid URL") as caught:
        opener(url)
    assert "hunter" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("url", ["postgresql://u:hunter@127.0.0.1:1/db", *MISTAKES])
def test_the_settings_keep_a_url_to_themselves(url):
    settings = parse_flags([], {"CAPSTAN_STORE": url}).settings
    shown = f"{encode(ControllerStarted('1', settings))} {settings!r} {settings.model_dump()}"
    assert (settings.store, "hunter" in shown) == (url, False)


@pytest.mark.parametrize("path", ["capstan.db", "/data/a:b@c.db", "postgres.db"])
def test_a_path_is_recorded_as_it_is(path):
    assert parse_flags([f"--store={path}"], {}).settings.model_dump()["store"] == path


@pytest.mark.parametrize("given_in", ["PGPASSWORD", "PGPASSFILE", "the query"])
async def test_the_password_can_come_from_elsewhere(postgres, monkeypatch, tmp_path, given_in):
    url, file = postgres.url.replace(f":{postgres.password}@", "@"), tmp_path / "pgpass"
    file.write_text(f"*:*:*:capstan:{postgres.password}\n")
    file.chmod(0o600)
    if given_in == "the query":
        url += f"?password={postgres.password}"
    else:
        monkeypatch.setenv(given_in, postgres.password if given_in == "PGPASSWORD" else str(file))
    async with writer_at(url) as writer:
        await fill(writer, 3)
    with logs_at(url) as logs, logs.reader("") as reader:
        assert (reader.head.seq, postgres.password in logs.name + reader.name) == (3, False)


async def test_a_wrong_password_is_reported_but_not_shown(postgres):
    with pytest.raises(LogUnavailableError, match="password authentication failed") as caught:
        await writer_at(postgres.url.replace(postgres.password, "hunter")).__aenter__()
    assert "hunter" not in str(caught.value)


async def test_a_database_that_cannot_hold_every_name_is_refused(postgres_server):
    url = postgres_server.new_database("ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(StoreError, match="ENCODING 'UTF8'"):
        await writer_at(url).__aenter__()


def test_a_missing_driver_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(StoreError, match=r"capstan-autoscaler\[postgres\]"):
        writer_at("postgresql://127.0.0.1:1/db")


def test_reading_a_file_loads_neither_driver_nor_writer():
    script = (
        "import sys, controller.cli.history; "
        "print({'psycopg', 'aiosqlite', 'store.writer'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


async def test_each_cluster_has_a_file_of_its_own_inside_the_folder(tmp_path):
    long = "n" * 63 + "/" + "x" * 252
    clusters = ["a/b-c", "a-b/c", "a/b.db", "a/b", "a/b.db-wal", f"{long}1", f"{long}2"]
    for count, cluster in enumerate(clusters, 1):
        async with writer_at(str(tmp_path / "logs"), cluster) as writer:
            assert (writer.head.seq, writer.path.parent) == (0, tmp_path / "logs")
            await fill(writer, count)

    with logs_at(str(tmp_path / "logs")) as logs:
        assert logs.clusters()[:5] == sorted(clusters[:5])
        heads = set()
        for cluster in logs.clusters():
            with logs.reader(cluster) as reader:
                heads.add(reader.head.seq)
    assert heads == set(range(1, 8))


@pytest.mark.parametrize(
    "cluster", ["../x", "a/../../x", "a/..", "/x", "a_b/c", "a/B", "a", "a/b\n"]
)
def test_only_the_name_of_a_cluster_names_a_log(tmp_path, cluster):
    with pytest.raises(StoreError, match="NAMESPACE/NAME"):
        writer_at(str(tmp_path), cluster)


async def test_a_single_log_is_not_taken_for_a_fleets_folder(small_log):
    with pytest.raises(StoreError, match="needs a folder"):
        await writer_at(str(small_log), "a/b").__aenter__()
